import { fill, h } from "../lib/dom.js";
import { readJson } from "../lib/json.js";
import { blobImage } from "../lib/widgets.js";

const MAX_CHARACTERS = 200_000;

/** Text is shown as it arrives, so that a stream of events can be watched. */
export async function showResponse(element, response) {
  const type = response.headers.get("content-type") ?? "";
  const status = h(`span.badge.${response.ok ? "good" : "bad"}`, `${response.status} ${response.statusText}`);
  fill(element, h("p", { role: "status" }, status, " ", h("small.muted", type)));
  if (response.status === 204) return;
  if (type.startsWith("image/")) return element.append(blobImage(await response.blob(), "The response"));

  const text = element.appendChild(h("pre.response", { tabindex: 0 }));
  if (type.includes("json")) return text.append(JSON.stringify(await readJson(response), null, 2));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    text.append(chunk.value);
    if (text.textContent.length < MAX_CHARACTERS) continue;
    text.append("\n… cut short here.");
    return reader.cancel();
  }
}
