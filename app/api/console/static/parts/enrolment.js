// Adding photos to one person, with what became of each.

import { confirmDanger } from "../lib/dialogs.js";
import { fill, h } from "../lib/dom.js";
import { currentKey } from "../lib/key.js";
import { Refusal } from "../lib/refusal.js";
import { badge, button } from "../lib/widgets.js";
import { photoSource } from "./photo-source.js";
import { drawUpright } from "./upright.js";

const THUMBNAIL_PIXELS = 128;

// The refusals that `force` overrides.
const POOR_QUALITY = ["too_small", "too_dark", "too_bright", "blurred", "turned_away"];
const OVERRIDABLE = [...POOR_QUALITY, "several_faces", "already_enrolled", "unlike_subject"];

export function enrolment(page, subject, onStored) {
  const outcomes = h("ul.outcomes", { "aria-live": "polite" });
  let queue = Promise.resolve();

  function onPhotos(files) {
    const uploads = files.map((file) => upload(page, subject, file, onStored));
    outcomes.prepend(...uploads.map(({ node }) => node));
    // One at a time, so that a folder of photos does not crowd out the doors.
    for (const { send } of uploads) queue = queue.then(send, send);
    return queue;
  }

  return h(
    "div.stack",
    photoSource({ multiple: true, signal: page.signal, onPhotos }),
    h("small.muted", "One face a photo, looking at the camera. Three to five different photos work best."),
    outcomes,
  );
}

function upload(page, subject, file, onStored) {
  const key = currentKey();
  const thumbnail = h("span.portrait");
  const outcome = h("div.outcome", badge("waiting"));

  async function store(force) {
    const { photos } = await page.api.post("v1/enroll", file, { subject, force, create: false });
    fill(outcome, badge(photos[0].status));
    if (!page.signal.aborted) onStored();
  }

  function insist(refusal) {
    const warning = `${refusal.message} Whoever is in this photo will be let in as ${subject}.`;
    return confirmDanger("Enrol this photo anyway?", warning, "Enrol anyway", () => store(true));
  }

  async function send() {
    if (currentKey() !== key) return; // the queue outlives its page, but not a sign-out
    fill(thumbnail, (await drawUpright(file, THUMBNAIL_PIXELS))?.canvas);
    await store(false).catch((error) => {
      const refusal = Refusal.only(error);
      const mayInsist = page.isAdmin && OVERRIDABLE.includes(refusal.code);
      const override = mayInsist && button("Enrol anyway", () => insist(refusal));
      fill(outcome, badge("refused"), h("span", refusal.message), override);
    });
  }

  return { node: h("li", thumbnail, h("div", h("strong", file.name), outcome)), send };
}
