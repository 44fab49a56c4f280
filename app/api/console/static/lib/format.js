// Numbers, times and the API's codes, as people read them.

const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const TIME_ZONE = DATE_AND_TIME.resolvedOptions().timeZone;

export const moment = (iso) => iso && DATE_AND_TIME.format(new Date(iso));
export const number = (value) => value.toLocaleString("en");
export const score = (value) => value.toFixed(3);
export const percent = (share) => `${(share * 100).toFixed(share > 0 && share < 0.01 ? 2 : 1)}%`;
export const oneIn = (rate) => `1 in ${number(Number((1 / rate).toPrecision(2)))}`;
export const count = (howMany, one, many = `${one}s`) => `${number(howMany)} ${howMany === 1 ? one : many}`;
export const people = (howMany) => count(howMany, "person", "people");

/** "not_yet_valid" becomes "Not yet valid". */
export const words = (code) => code[0].toUpperCase() + code.slice(1).replace(/[._]/g, " ");

export const settings = (object) =>
  Object.entries(object)
    .map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`)
    .join(", ");

/** Local time as "2030-01-31T18:00". */
export function localMinute(date) {
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, "2030-01-31T18:00".length);
}
