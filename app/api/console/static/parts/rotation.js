// What replacing the secret of a key and of a webhook have in common.

import { h } from "../lib/dom.js";
import { selectField } from "../lib/fields.js";
import { moment } from "../lib/format.js";

const OVERLAPS = [
  [86_400, "One more day"],
  [3600, "One more hour"],
  [7 * 86_400, "One more week"],
  [0, "No longer: it has leaked"],
];

/** For how many seconds a secret that is being replaced still works. */
export const overlapField = () => selectField("The old secret works for", OVERLAPS);

export function overlapRemark({ previous_until: until }) {
  return until && new Date(until) > new Date() && h("small.caution", `The old secret works until ${moment(until)}`);
}
