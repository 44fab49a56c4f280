// The API key. It is kept for this tab alone, and leaves it only in a request header.

import { Refusal } from "./refusal.js";

const ITEM = "facegate.key";

export const currentKey = () => sessionStorage.getItem(ITEM);
export const forgetKey = () => sessionStorage.removeItem(ITEM);

export function rememberKey(typed) {
  const key = typed.trim();
  // A header cannot carry anything else, so the server would never be asked.
  if (/[^\x20-\x7e]/.test(key)) throw new Refusal("A key has only plain letters, digits and punctuation.");
  sessionStorage.setItem(ITEM, key);
}
