// The API reference's entry point: the server's OpenAPI document, as a page.

import { Api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { textField } from "../lib/fields.js";
import { currentKey, forgetKey, rememberKey } from "../lib/key.js";
import { toasts } from "../lib/toasts.js";
import { brand } from "../lib/widgets.js";
import { messageSection, operationSection } from "./operation.js";
import { prose, Schemas } from "./schema.js";

async function render() {
  const { info, paths, webhooks, components } = await new Api().get("openapi.json");
  const schemas = new Schemas(components.schemas);
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, path, method: method.toUpperCase() })),
  );
  const routes = [...Map.groupBy(operations, ({ tags }) => tags?.[0] ?? "Other")];
  const topics = [
    ...routes.map(([tag, members]) => [tag, members.map((operation) => operationSection(operation, schemas))]),
    ["Messages", Object.entries(webhooks).map(([type, { post }]) => messageSection(type, post, schemas))],
  ];
  const topic = ([tag, sections]) => h("section.topic", h("h2", { id: tag }, tag), sections);

  const sidebar = h(
    "header.sidebar",
    brand(),
    h(
      "nav",
      { "aria-label": "Topics" },
      topics.map(([tag]) => h("a", { href: `#${tag}` }, tag)),
    ),
    h("div.account", h("a", { href: "./" }, "Console"), h("a", { href: "openapi.json" }, "openapi.json")),
  );
  const main = h("main.stack", introduction(info), h("div.fields", keyField(), filterField()), topics.map(topic));
  document.body.prepend(h("div.frame", sidebar, main));
  revealLinked();
}

function introduction({ version, description }) {
  const roles =
    "Each route names the least role it needs: `identify`, then `enroll`, then `admin`, which includes `viewer`.";
  const paragraphs = [...description.split("\n\n"), roles].map((text) => h("p", prose(text)));
  return [h("h1", "API reference ", h("small.muted", version)), paragraphs];
}

function keyField() {
  const hint = "Requests that you try are real, and change real data. The key is kept until this tab closes.";
  const { node, read } = textField("API key", { type: "password", hint });
  node.querySelector("input").value = currentKey() ?? "";
  node.addEventListener("change", async () => {
    forgetKey();
    if (read()) rememberKey(read());
  });
  return node;
}

function filterField() {
  const { node, read } = textField("Find a route", { type: "search" });
  node.addEventListener("input", () => {
    const wanted = read()?.toLowerCase() ?? "";
    for (const title of document.querySelectorAll(".topic > details > summary")) {
      title.parentNode.hidden = !title.textContent.toLowerCase().includes(wanted);
    }
  });
  return node;
}

/** The browser looked for the address's fragment before the page was built. */
function revealLinked() {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked instanceof HTMLDetailsElement) linked.open = true;
  linked?.scrollIntoView();
}

fill(document.body, toasts);
addEventListener("hashchange", revealLinked);
render();
