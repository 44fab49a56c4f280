import { ask, confirmDanger, showSecret } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";
import { converted, dependentField, fixedField, numberField, selectField, textField } from "../lib/fields.js";
import { pagedTable } from "../lib/lists.js";
import { actions, badge, button, heading } from "../lib/widgets.js";
import { galleryField, scope } from "../parts/gallery-field.js";

const ROLES = [
  ["identify", "identify: a door or camera"],
  ["door", "identify: only attempts at one door, as a kiosk makes"],
  ["viewer", "viewer: reads doors, events and their pictures"],
  ["enroll", "enroll: also adds people"],
  ["admin", "admin: manages one gallery"],
  ["owner", "admin: everything, in every gallery"],
];

export async function keys(page) {
  const columns = {
    Name: (key) => [h("strong", key.name), key.id === page.key.id && h("small.muted", "signed in here")],
    Role: (key) => key.role,
    "May use": scope,
    "Rate limit": rateLimit,
    Created: (key) => moment(key.created_at),
    Status: (key) => badge(key.revoked_at ? "revoked" : "active"),
    Actions: (key) => !key.revoked_at && actions(button("Revoke", () => revoke(page, key))),
  };
  const list = await pagedTable(columns, (cursor) => page.api.get("v1/keys", { cursor, gallery: null }));
  const add = button("New key", () => create(page), "primary");
  return [
    heading("Keys", "Give each door a key of its own, with the least role that will do.", add),
    h("div.card", list.node),
  ];
}

function rateLimit({ rate_limit: limit }) {
  if (limit === null) return "Default";
  return limit ? `${number(limit)} a minute` : "None";
}

/** Its value is the key's role, with what the key is bound to. */
function reachField(page, doors, role) {
  if (role === "door") {
    const door = selectField(
      "Door",
      doors.map((each) => [each, each.name]),
    );
    return converted(door, ({ name, gallery }) => ({ role: "identify", gallery, door: name }));
  }
  if (role === "owner") return fixedField({ role: "admin", gallery: null });
  const gallery = galleryField(page, "May use", { value: page.gallery.name, onlyOne: role === "admin" });
  return converted(gallery, (name) => ({ role, gallery: name }));
}

async function create(page) {
  const limitHint = "Empty is the server's default; 0 is no limit.";
  const doors = await page.api.all("v1/doors", { gallery: null });
  const roles = ROLES.filter(([role]) => role !== "door" || doors.length);
  const issued = await ask("New key", {
    fields: {
      name: textField("Name", { required: true, maxlength: 200, hint: "Shown in events, such as “front door”." }),
      reach: dependentField(selectField("Role", roles), (role) => reachField(page, doors, role)),
      rate_limit: numberField("Requests a minute", { min: 0, step: 1, hint: limitHint }),
    },
    submit: "Create",
    onSubmit: ({ reach, ...others }) => page.api.post("v1/keys", { ...reach, ...others }),
  });
  if (!issued) return;
  await showSecret(`Key for ${issued.name}`, "Send it as a Bearer token, or in X-API-Key.", issued.key);
  await page.refresh();
}

async function revoke(page, { id, name }) {
  const effect =
    id === page.key.id ? "You are signed in with it, and will be signed out." : "It stops working at once.";
  const revoked = await confirmDanger(`Revoke ${name}?`, effect, "Revoke", () => page.api.delete(`v1/keys/${id}`));
  if (revoked) await page.refresh();
}
