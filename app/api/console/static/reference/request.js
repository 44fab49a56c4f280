// One request, as a form that can be sent and as the curl line that does the same.

import { send } from "../lib/api.js";
import { confirmDanger } from "../lib/dialogs.js";
import { fill, h } from "../lib/dom.js";
import { fileField, group, jsonField, textField } from "../lib/fields.js";
import { form } from "../lib/forms.js";
import { currentKey } from "../lib/key.js";
import { Refusal } from "../lib/refusal.js";
import { latestOnly } from "../lib/tasks.js";
import { copyButton } from "../lib/widgets.js";
import { showResponse } from "./response.js";

export function requestPanel(operation, schemas, signal) {
  const { parameters = [], requestBody } = operation;
  const content = requestBody?.content ?? {};
  const upload = content["multipart/form-data"];
  const json = !upload && content["application/json"];
  const inputs = group({
    values: group(Object.fromEntries(parameters.map((each) => [each.name, parameterField(each)]))),
    file: upload && fileField("Photo"),
    json: json && jsonField("Body", { value: schemas.example(json.schema, { isRequest: true }), rows: 7 }),
  });
  const fileName = upload && Object.keys(schemas.resolve(upload.schema).properties ?? { image: {} })[0];
  const request = () => describe(operation, inputs.read(), fileName);

  const command = h("code", curl(request(), operation));
  inputs.node.addEventListener("input", () => {
    try {
      fill(command, curl(request(), operation));
    } catch (error) {
      Refusal.only(error); // a body that is half typed leaves the last good line
    }
  });

  const answer = h("div.stack");
  const nextSignal = latestOnly(signal);

  async function onSubmit() {
    // Without a key the server may ask for a password, which the browser would prompt for and then keep.
    if (operation.security && !currentKey()) throw new Refusal("Enter an API key at the top of this page first.");
    const { method, url, headers, ...parts } = request();
    const warning = `This is the real server: DELETE /${url}`;
    if (method === "DELETE" && !(await confirmDanger("Send this request?", warning, "Delete", () => true))) return;
    fill(answer);
    const response = await send(method, url, { headers, body: bodyOf(parts), signal: nextSignal() });
    showResponse(answer, response); // not awaited, since a stream has no end
  }

  return [
    h("header", h("h3", "With curl"), copyButton(command)),
    h("pre", { tabindex: 0 }, command),
    h("h3", "Try it"),
    form({ fields: { inputs }, submit: "Send", onSubmit }),
    answer,
  ];
}

function parameterField({ name, required, schema }) {
  return textField(name, { required, value: schema.examples?.[0], placeholder: schema.default?.toString() });
}

function describe({ method, path, parameters = [] }, { values, file, json }, fileName) {
  const given = (place) =>
    parameters.filter((each) => each.in === place && values[each.name]).map(({ name }) => [name, values[name]]);
  const route = path.slice(1).replace(/\{(\w+)\}/g, (blank, name) => encodeURIComponent(values[name] ?? blank));
  const query = new URLSearchParams(given("query")).toString();
  const headers = { ...Object.fromEntries(given("header")), ...(json && { "Content-Type": "application/json" }) };
  return { method, url: query ? `${route}?${query}` : route, headers, json, file, fileName };
}

function bodyOf({ json, file, fileName }) {
  if (!file) return JSON.stringify(json);
  const body = new FormData();
  body.append(fileName, file);
  return body;
}

/** It names a variable instead of the key, so that it is safe to paste anywhere. */
function curl({ method, url, headers, json, file, fileName }, { security }) {
  const quoted = (text) => `'${text.replaceAll("'", String.raw`'\''`)}'`;
  return [
    `curl ${method === "GET" ? "" : `-X ${method} `}${quoted(new URL(url, location.href).href)}`,
    security && '-H "Authorization: Bearer $KEY"',
    ...Object.entries(headers).map(([name, value]) => `-H ${quoted(`${name}: ${value}`)}`),
    json && `-d ${quoted(JSON.stringify(json))}`,
    fileName && `-F ${quoted(`${fileName}=@${curlFileName(file?.name ?? "photo.jpg")}`)}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}

/** curl reads a comma or a semicolon as its own syntax, unless the name is in double quotes. */
function curlFileName(name) {
  return `"${name.replace(/["\\]/g, "\\$&")}"`;
}
