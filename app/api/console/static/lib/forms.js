import { fill, h, reveal } from "./dom.js";
import { group } from "./fields.js";
import { Refusal } from "./refusal.js";
import { actions, note, whileBusy } from "./widgets.js";
import { withoutApiTerms } from "./wording.js";

/** `onSubmit` gets every value, and then only the changed ones. A refusal is shown in the form. */
export function form({ fields = {}, submit, kind = "primary", beside, onSubmit }) {
  const { node, read } = group(fields);
  const initial = read();
  const problem = h("div");
  const submitButton = h(`button.${kind}`, submit);
  const footer = h("div.stack", problem, actions(beside, submitButton));

  async function attempt() {
    fill(problem);
    for (const control of node.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
    try {
      const values = read();
      const differs = ([name, value]) => JSON.stringify(value) !== JSON.stringify(initial[name]);
      await onSubmit(values, Object.fromEntries(Object.entries(values).filter(differs)));
    } catch (error) {
      if (!node.isConnected) throw error; // the form is gone, so it is shown as a toast
      fill(problem, note("bad", explain(Refusal.only(error), node)));
      reveal(footer);
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    whileBusy(submitButton, attempt);
  }

  return h("form.stack", { onsubmit }, node, footer);
}

/** The refusal's message. Fields that the server found wrong are marked, and named by their labels. */
function explain({ message, problem }, fields) {
  const faults = (problem.fields ?? []).map((fault) => {
    const field = fieldAt(fields, fault.name.split("."));
    const label = field?.querySelector("legend, label");
    if (!label) return null;
    field.querySelector("input, select, textarea")?.setAttribute("aria-invalid", "true");
    return `${label.textContent}: ${withoutApiTerms(fault.message)}`;
  });
  return faults.length && faults.every(Boolean) ? faults.join("; ") : message;
}

/** The innermost field on a path such as ["camera", "url"], or null. A name that no field has is skipped. */
function fieldAt(parent, [name, ...rest]) {
  if (name === undefined) return null;
  const field = parent.querySelector(`[data-name="${CSS.escape(name)}"]`);
  return fieldAt(field ?? parent, rest) ?? field;
}
