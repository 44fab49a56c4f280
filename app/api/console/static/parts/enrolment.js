import { h } from "../lib/dom.js";
import { note } from "../lib/widgets.js";
import { photoSource } from "./photo-source.js";

const CLASSIC_WARNING =
  "The classic pipeline cannot tell whether a photo shows this person. Check each one yourself: " +
  "whoever is in it will be let in under this id.";

/** The panel that adds photos to `uploads`. */
export function enrolment(page, uploads) {
  return h(
    "div.stack",
    page.gallery.pipeline === "classic" && note("warn", CLASSIC_WARNING),
    photoSource({ multiple: true, signal: page.signal, onPhotos: (files) => uploads.add(files) }),
    h("small.muted", "One face a photo, looking at the camera. Three to five different photos work best."),
    uploads.node,
  );
}
