// Short messages at the edge of the screen, and the one place where failures that nobody caught are shown.

import { fill, h } from "./dom.js";
import { Refusal } from "./refusal.js";

const SHOWN_MILLISECONDS = { good: 4000, bad: 12_000 };

export const toasts = h("div.toasts", { role: "status", popover: "manual" });

export function toast(message, tone = "good") {
  const element = h(`p.note.${tone}`, message);
  // Shown anew, so that it lies above any dialog.
  toasts.togglePopover(false);
  toasts.togglePopover(true);
  fill(toasts, element);
  setTimeout(() => element.remove(), SHOWN_MILLISECONDS[tone]);
}

addEventListener("unhandledrejection", (event) => {
  const error = event.reason;
  const wasLeft = error.name === "AbortError"; // the operator moved on to another page
  if (wasLeft || error instanceof Refusal) event.preventDefault();
  if (!wasLeft && error.status !== 401) toast(error.message, "bad");
});
