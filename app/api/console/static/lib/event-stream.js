// Server-sent events through fetch, because EventSource cannot send the key in a header.

import { Refusal } from "./refusal.js";
import { sleep } from "./tasks.js";

const RETRY_MILLISECONDS = 2000;
const MAX_SILENCE_MILLISECONDS = 40_000; // the server sends a keep-alive every 15 seconds

/**
 * Calls `onEvent` for each event after the id `after`, resuming whenever the connection drops.
 * `onState` is told "live", "reconnecting" or "stopped".
 */
export async function followEvents(api, query, { after, signal, onEvent, onState }) {
  for (;;) {
    try {
      const response = await api.open("v1/events/stream", query, { "Last-Event-ID": after });
      onState("live");
      for await (const line of lines(response.body)) {
        if (!line.startsWith("data:")) continue;
        const event = JSON.parse(line.slice("data:".length));
        after = event.id;
        onEvent(event);
      }
    } catch (error) {
      signal.throwIfAborted();
      if (!mayPass(error)) {
        onState("stopped");
        throw error;
      }
    }
    onState("reconnecting");
    await sleep(RETRY_MILLISECONDS, signal);
  }
}

/** A body that is cut off surfaces as a TypeError. */
function mayPass(error) {
  return error instanceof Refusal ? error.isTemporary : error instanceof TypeError;
}

async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await nextChunk(reader); !chunk.done; chunk = await nextChunk(reader)) {
    const finished = (unfinished + chunk.value).split("\n");
    unfinished = finished.pop();
    yield* finished;
  }
}

/** Ends the stream if it falls silent, as it does when a cable is pulled. */
function nextChunk(reader) {
  const timer = setTimeout(() => reader.cancel(), MAX_SILENCE_MILLISECONDS);
  return reader.read().finally(() => clearTimeout(timer));
}
