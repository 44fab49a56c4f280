// One route of the API: what it takes, what it answers, and a way to try it.

import { h } from "../lib/dom.js";
import { latestOnly } from "../lib/tasks.js";
import { requestPanel } from "./request.js";
import { prose } from "./schema.js";

export function operationSection(operation, schemas) {
  const { method, path, summary, operationId, "x-role": role } = operation;
  const title = h(
    "summary",
    h(`span.method.${method.toLowerCase()}`, method),
    h("code", path),
    h("span.muted", summary),
    h("span.badge.plain", role ? `${role} key` : "no key"),
  );
  const section = h("details.operation", { id: operationId }, title);

  // Built on opening and dropped on closing, which also ends a stream that is being watched.
  const nextSignal = latestOnly();
  section.addEventListener("toggle", () => {
    const signal = nextSignal();
    title.nextSibling?.remove();
    if (!section.open) return;
    const trial = h("div.stack", requestPanel(operation, schemas, signal));
    section.append(h("div.columns", h("div.stack", contract(operation, schemas)), trial));
  });
  return section;
}

/** What a webhook is sent for one type of event. */
export function messageSection(type, message, schemas) {
  const title = h("summary", h("code", type), h("span.muted", "sent to webhooks"));
  const section = h("details.webhook", { id: type }, title);
  section.addEventListener("toggle", () => section.append(h("div.stack", contract(message, schemas))), { once: true });
  return section;
}

function contract({ description, parameters, requestBody, responses }, schemas) {
  const parameter = ({ name, schema, required, in: place }) =>
    schemas.field(name, schema, required ? `in ${place} · required` : `in ${place}`);
  return [
    description && h("p", prose(description)),
    parameters && [h("h3", "Parameters"), h("ul.schema", parameters.map(parameter))],
    requestBody && [h("h3", "Body"), body(requestBody, schemas)],
    h("h3", "Responses"),
    Object.entries(responses).map(([status, response]) => answer(status, response, schemas)),
  ];
}

function body({ description, content }, schemas) {
  const variant = ([type, { schema }]) => h("div", h("small.muted", type), schemas.fields(schema));
  return [description && h("p", prose(description)), Object.entries(content).map(variant)];
}

function answer(status, { description, content = {} }, schemas) {
  const [type, { schema } = {}] = Object.entries(content)[0] ?? [];
  const example = schema && h("pre", { tabindex: 0 }, JSON.stringify(schemas.example(schema), null, 2));
  return h(
    "details",
    { open: status.startsWith("2") },
    h("summary", h("strong", status), " ", prose(description)),
    h("div.stack", type && h("small.muted", type), example, schemas.fields(schema)),
  );
}
