import { selectField } from "../lib/fields.js";

const OVERLAPS = [
  [86_400, "One more day"],
  [3600, "One more hour"],
  [7 * 86_400, "One more week"],
  [0, "No longer: it has leaked"],
];

/** For how many seconds a secret that is being replaced still works. */
export const overlapField = () => selectField("The old secret works for", OVERLAPS);
