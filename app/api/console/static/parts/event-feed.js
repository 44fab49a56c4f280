// A table of events that follows the log, and says whether it is doing so.

import { fill, h } from "../lib/dom.js";
import { followEvents } from "../lib/event-stream.js";
import { pagedTable, row } from "../lib/lists.js";
import { Refusal } from "../lib/refusal.js";
import { latestOnly, sleep } from "../lib/tasks.js";
import { badge, empty, note } from "../lib/widgets.js";
import { matches } from "./event-filters.js";

const MAX_LIVE_ROWS = 500;
const RETRY_MILLISECONDS = 2000;
const ERASURES = ["subject.erased", "gallery.deleted"];

/** `load` shows the events that match `wanted()` and are not hidden. It follows new ones unless `isPaused()`. */
export function eventFeed(page, { columns, wanted, isPaused = () => false, isHidden = () => false, pageSize = 50 }) {
  const node = h("div");
  const status = h("span", { role: "status" });
  const nextSignal = latestOnly(page.signal);

  async function load() {
    const signal = nextSignal();
    fill(status, badge("loading"));
    const refusal = await show(page.api.until(signal), signal).catch(Refusal.only);
    signal.throwIfAborted();
    if (!refusal) return;
    fill(status, badge("stopped"));
    fill(node, note("bad", refusal.message));
    if (refusal.isTemporary) sleep(RETRY_MILLISECONDS, signal).then(load);
  }

  async function show(api, signal) {
    const query = wanted();
    // The stream starts from before the list is read, so that nothing falls between the two.
    const [newest] = (await api.get("v1/events", { gallery: query.gallery, limit: 1 })).items;
    const list = await history(api, query);
    signal.throwIfAborted();
    fill(node, list.node);
    if (isPaused()) fill(status, badge("paused"));
    else {
      const onState = (state) => fill(status, badge(state));
      const following = { after: newest?.id ?? 0, signal, onEvent: adderTo(list, query), onState };
      followEvents(api, { gallery: query.gallery }, following);
    }
  }

  async function history(api, query) {
    const ids = new Set();
    async function loadPage(cursor) {
      const found = await api.get("v1/events", { ...query, cursor, limit: pageSize });
      for (const { id } of found.items) ids.add(id);
      const items = found.items.filter((event) => !isHidden(event, query));
      return items.length || found.next_cursor === null ? { ...found, items } : loadPage(found.next_cursor);
    }
    const none = empty("No events", "New ones that match will appear here.");
    return { ids, ...(await pagedTable(columns, loadPage, none)) };
  }

  function adderTo(list, query) {
    let added = 0;
    return (event) => {
      if (list.ids.has(event.id)) return;
      // Reading the list again takes an erased name off the screen, and bounds a page that is left open for days.
      if (ERASURES.includes(event.type) || added >= MAX_LIVE_ROWS) load();
      else if (matches(event, query) && !isHidden(event, query)) {
        list.ids.add(event.id);
        list.rows.prepend(row(columns, event));
        added++;
      }
    };
  }

  return { node, status, load };
}
