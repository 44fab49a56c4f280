// Reading JSON Schema: a type in words, a plausible value, and the fields of an object.

import { h } from "../lib/dom.js";

const PLACEHOLDERS = { string: "text", integer: 1, number: 0.5, boolean: false, object: {} };
const LARGEST_ID = 2 ** 53;
const BOUNDS = { minimum: "at least", maximum: "at most", maxLength: "length up to", pattern: "matches" };

/** The document's descriptions use no Markdown but `code`. */
export function prose(text = "") {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

export class Schemas {
  #named;

  constructor(named) {
    this.#named = named;
  }

  /** Follows a reference, joins the parts of `allOf`, and turns "this or null" into a flag. */
  resolve(schema = {}) {
    const { $ref, anyOf, allOf, ...own } = schema;
    if ($ref) return { ...this.resolve(this.#named[$ref.split("/").pop()]), ...own };
    if (allOf) {
      const parts = allOf.map((part) => this.resolve(part));
      return { ...parts[0], ...own, properties: Object.assign({}, ...parts.map(({ properties }) => properties)) };
    }
    if (!anyOf) return own;
    const options = anyOf.filter(({ type }) => type !== "null").map((option) => this.resolve(option));
    const type = [...new Set(options.map((option) => option.type))].join(" or ");
    return { ...options[0], ...own, type, nullable: options.length < anyOf.length };
  }

  typeOf(schema) {
    const { type, items, format, nullable } = this.resolve(schema);
    const name = type === "array" ? `list of ${this.typeOf(items)}` : (format ?? (type || "any"));
    return nullable ? `${name} or null` : name;
  }

  /** For a request, an optional field appears only if the document gives an example of it. */
  example(schema, { isRequest = false } = {}) {
    const { type, format, properties, required = [], items, ...hints } = this.resolve(schema);
    if (hints.examples) return hints.examples[0];
    if (properties) {
      const isShown = ([name, each]) => !isRequest || required.includes(name) || (each.examples?.[0] ?? null) !== null;
      const shown = Object.entries(properties).filter(isShown);
      return Object.fromEntries(shown.map(([name, each]) => [name, this.example(each, { isRequest })]));
    }
    if (type === "array") return [this.example(items, { isRequest })];
    if (format === "date-time") return "2030-01-31T18:00:00Z";
    return hints.const ?? hints.default ?? hints.enum?.[0] ?? PLACEHOLDERS[type] ?? null;
  }

  /** Null unless it is an object with known fields, or a list of such. */
  fields(schema) {
    const { properties, required = [] } = this.#element(schema);
    if (!properties) return null;
    const entry = ([name, each]) => this.field(name, each, required.includes(name) && "required");
    return h("ul.schema", Object.entries(properties).map(entry));
  }

  field(name, schema, remark) {
    const { description } = this.resolve(schema);
    const kind = [this.typeOf(schema), remark].filter(Boolean).join(" · ");
    const limits = this.#limits(schema);
    return h(
      "li",
      h("p", h("code", name), " ", h("small.muted", kind)),
      description && h("p", prose(description)),
      limits && h("small.muted", limits),
      this.#element(schema).properties && this.#nested(name, schema),
    );
  }

  /** Built when it is opened, since a schema may contain itself. */
  #nested(name, schema) {
    const summary = h("summary", `Fields of ${name}`);
    const details = h("details", summary);
    details.addEventListener("toggle", () => details.append(this.fields(schema)), { once: true });
    return details;
  }

  #element(schema) {
    const resolved = this.resolve(schema);
    return resolved.items ? this.#element(resolved.items) : resolved;
  }

  #limits(schema) {
    const element = this.#element(schema);
    const matters = ([keyword]) => keyword in element && element[keyword] !== LARGEST_ID;
    const bounds = Object.entries(BOUNDS).filter(matters);
    return [
      element.enum && `one of ${element.enum.join(", ")}`,
      ...bounds.map(([keyword, phrase]) => `${phrase} ${element[keyword]}`),
      (element.default ?? null) !== null && `default ${JSON.stringify(element.default)}`,
    ]
      .filter(Boolean)
      .join("; ");
  }
}
