// An event as a row of a table, in words and with names in place of ids.

import { fill, h } from "../lib/dom.js";
import { count, moment, oneIn, people, score, words } from "../lib/format.js";
import { Refusal } from "../lib/refusal.js";
import { linkTo } from "../lib/routes.js";
import { badge } from "../lib/widgets.js";

// How each of an event's details is said. Any other is shown with its name.
const DETAILS = {
  active: (isActive) => !isActive && "suspended",
  code: words,
  fields: (names) => `changed ${names.map(words).join(", ").toLowerCase()}`,
  forced: (wasForced) => wasForced && "checks skipped",
  id: () => null,
  job_id: () => null,
  kind: (kind) => ({ train: "training", reextract: "change of pipeline", examine: "examination" })[kind] ?? kind,
  liveness: (liveness) => `liveness: ${words(liveness).toLowerCase()}`,
  mode: (mode) => mode === "verify" && "identity claimed",
  outcome: words,
  photos: (photos) => count(photos, "photo"),
  role: (role) => `${role} key`,
  subjects: people,
  target_fpir: (target) => `target: ${target ? oneIn(target) : "the default"}`,
};

/** For each family of events whose subject is not a person: its list, and how an item of that list is named. */
const THINGS = {
  key: { route: "v1/keys", idOf: ({ details }) => details.id, nameOf: ({ name }) => name },
  webhook: { route: "v1/webhooks", idOf: ({ details }) => details.id, nameOf: ({ url }) => url },
  model: {
    route: "v1/models",
    idOf: ({ model_id }) => model_id,
    nameOf: ({ version, method }) => `Version ${version}, ${method}`,
  },
};

export function eventColumns(page) {
  const thing = thingNames(page);
  return {
    Time: (event) => h("time", { datetime: event.time }, moment(event.time)),
    Event: (event) => [event.decision ? badge(event.decision) : words(event.type), h("small.muted", details(event))],
    About: (event) => person(event) ?? thing(event),
    Similarity: ({ similarity, threshold }) =>
      similarity !== null && [score(similarity), h("small.muted", `threshold ${score(threshold)}`)],
    Key: (event) => event.key_name ?? h("span.muted", "Facegate"),
    Gallery: (event) => event.gallery,
  };
}

function details(event) {
  const say = ([name, value]) =>
    name in DETAILS ? DETAILS[name](value) : value !== null && `${words(name)}: ${value}`;
  return Object.entries(event.details).map(say).filter(Boolean).join(" · ");
}

function person(event) {
  const [id, name] = [event.subject ?? event.refused_subject, event.name ?? event.refused_name];
  if (id === null) return null;
  return [h("a", { href: linkTo(event.gallery, "people", id) }, name ?? id), name && h("small.muted", id)];
}

/** Makes the function that names the key, webhook or model of an event. Each list is read when it is first needed. */
function thingNames(page) {
  const lists = new Map();

  async function find(route, gallery, id, eventId) {
    const cacheKey = `${route} ${gallery}`;
    // A list that was read for an earlier event may lack what this one made.
    if (!(lists.get(cacheKey)?.eventId >= eventId))
      lists.set(cacheKey, { eventId, items: page.api.all(route, { gallery }) });
    return (await lists.get(cacheKey).items).find((item) => item.id === id);
  }

  return (event) => {
    const [family] = event.type.split(".");
    if (!THINGS[family]) return null;
    const { route, idOf, nameOf } = THINGS[family];
    const element = h("span", `${words(family)} ${idOf(event)}`);
    const gallery = family === "model" ? event.gallery : null;
    if (gallery ? page.isAdmin && page.galleries.some(({ name }) => name === gallery) : page.managesServer) {
      const show = (item) => fill(element, item ? nameOf(item) : `A deleted ${family}`);
      find(route, gallery, idOf(event), event.id).then(show, Refusal.only);
    }
    return element;
  };
}
