// Modal dialogs. The browser's own element keeps the focus inside, closes on Escape and hands the focus back.

import { h } from "./dom.js";
import { form } from "./forms.js";
import { actions, button, copyButton, note } from "./widgets.js";

/** `content` is given a function that closes the dialog. Resolves with true once it is closed. */
function dialog(title, content, width = "narrow") {
  return new Promise((resolve) => {
    function close() {
      element.close();
      element.remove();
      resolve(true);
    }
    const oncancel = (event) => element.querySelector("form [aria-busy]") && event.preventDefault();
    const attributes = { "aria-label": title, onclose: close, oncancel };
    const element = h(`dialog.${width}`, attributes, h("div.stack", h("h2", title), content(close)));
    document.body.append(element);
    element.showModal();
  });
}

export function closeDialogs() {
  for (const element of document.querySelectorAll("dialog")) element.close();
}

/**
 * Stays open until `onSubmit` succeeds, and resolves with its result, or true. Null means that nothing was done.
 * A request cannot be taken back. So Cancel is off meanwhile, and the result counts even if the dialog is closed.
 */
export async function ask(title, { lead, width, onSubmit, ...options }) {
  let outcome = null;

  function content(close) {
    const cancel = button("Cancel", close);

    async function submit(...values) {
      cancel.disabled = true;
      const result = Promise.resolve().then(() => onSubmit(...values));
      outcome = result.then(
        (value) => value ?? true,
        () => null,
      );
      await result.finally(() => (cancel.disabled = false));
      close();
    }

    return [lead && h("p", lead), form({ ...options, beside: cancel, onSubmit: submit })];
  }

  await dialog(title, content, width);
  return outcome;
}

export function confirmDanger(title, lead, submit, onSubmit) {
  return ask(title, { lead, submit, kind: "danger", onSubmit });
}

export function show(title, ...content) {
  // The focus starts at the top, or a long dialog would open scrolled to its button.
  const top = h("span.unseen", { tabindex: -1, autofocus: true });
  return dialog(title, (close) => [top, content, actions(button("Close", close))], "wide");
}

export function showSecret(title, lead, secret) {
  const text = h("code.secret", secret);
  return dialog(title, (close) => [
    h("p", lead),
    text,
    note("warn", "Copy it now. It is never shown again."),
    actions(copyButton(text), button("Done", close, "primary")),
  ]);
}
