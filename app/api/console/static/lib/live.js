// Content that keeps itself up to date.

import { fill, h } from "./dom.js";
import { Refusal } from "./refusal.js";
import { sleep } from "./tasks.js";
import { note } from "./widgets.js";

const POLL_MILLISECONDS = 2000;
const CONTROLS = "a, button";

/** An element that shows `render(await load())`, and again whenever that data changes, until `signal` aborts. */
export async function live(signal, load, render) {
  const [warning, content] = [h("div"), h("div.stack")];
  let shown;

  function update(data) {
    fill(warning);
    if (JSON.stringify(data) === shown) return;
    shown = JSON.stringify(data);
    const focused = [...content.querySelectorAll(CONTROLS)].indexOf(document.activeElement);
    fill(content, render(data));
    content.querySelectorAll(CONTROLS)[focused]?.focus({ preventScroll: true });
  }

  async function poll() {
    for (;;) {
      await sleep(POLL_MILLISECONDS, signal);
      const data = await load().catch(Refusal.only);
      if (data instanceof Refusal) fill(warning, note("warn", `This may be out of date. ${data.message}`));
      else update(data);
    }
  }

  update(await load());
  poll();
  return h("div.stack", warning, content);
}
