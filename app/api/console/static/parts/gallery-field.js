import { selectField } from "../lib/fields.js";

/** One gallery's name or, unless `onlyOne`, null for all of them. */
export function galleryField(page, label, { value, onlyOne = false }) {
  const names = page.galleries.map(({ name }) => [name, name]);
  return selectField(label, onlyOne ? names : [[null, "Every gallery"], ...names], { value });
}

/** What a key or a webhook is bound to. */
export const scope = ({ gallery, door }) => (door ? `The door ${door}` : (gallery ?? "Every gallery"));
