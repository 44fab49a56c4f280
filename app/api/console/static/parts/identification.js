// Identifying one photo, and showing the answer on it.

import { fill, h } from "../lib/dom.js";
import { score, words } from "../lib/format.js";
import { Refusal } from "../lib/refusal.js";
import { latestOnly } from "../lib/tasks.js";
import { badge, empty, note, toneOf } from "../lib/widgets.js";
import { photoSource } from "./photo-source.js";
import { drawUpright } from "./upright.js";

const MAX_FACES = 10;
const CANDIDATES = 3;
const PICTURE_PIXELS = 1600;

const MEANINGS = {
  match: "Recognised, and allowed in.",
  unknown: "Not close enough to anyone enrolled.",
  denied: "Known, but suspended or outside their dates.",
};

export function identification(page, onAnswer) {
  const nextSignal = latestOnly(page.signal);
  const picture = h("div", empty("No photo yet", "It appears here, with each face marked."));
  const verdicts = h("div.stack", { "aria-live": "polite" });

  async function onPhotos([file]) {
    const signal = nextSignal();
    // An earlier answer must never stand beside a newer photo.
    fill(picture);
    fill(verdicts, empty("Looking…"));
    // Only an admin can ask for a dry run. Any other key makes a real attempt, which must leave out bystanders.
    const query = page.isAdmin ? { max_faces: MAX_FACES, top_k: CANDIDATES, dry_run: true } : {};
    const asking = page.api.post("v1/identify", file, query).catch(Refusal.only);
    const [answer, drawn] = await Promise.all([asking, drawUpright(file, PICTURE_PIXELS)]);
    signal.throwIfAborted();
    if (answer instanceof Refusal) return fill(verdicts, note("bad", answer.message));
    fill(
      picture,
      drawn ? marked(drawn, answer.faces) : note("plain", "This browser cannot display the photo's format."),
    );
    fill(verdicts, explained(page, answer));
    return onAnswer?.(answer);
  }

  const source = photoSource({ multiple: false, signal: page.signal, onPhotos });
  return h("div.columns", h("div.stack", source, verdicts), picture);
}

function marked({ canvas, width, height }, faces) {
  const share = (pixels, of) => `${(100 * pixels) / of}%`;
  const boxes = faces.map((face, index) => {
    const style = {
      left: share(face.box.x, width),
      top: share(face.box.y, height),
      width: share(face.box.width, width),
      height: share(face.box.height, height),
    };
    return h(`div.box.${toneOf(face.decision)}`, { style }, h("span", caption(face, index, faces)));
  });
  const style = { maxWidth: `${(60 * width) / height}vh` };
  return h("figure.picture", { style, role: "img", "aria-label": "The photo, with each face marked" }, canvas, boxes);
}

function caption(face, index, faces) {
  const who = face.name ?? face.subject ?? words(face.decision);
  return faces.length > 1 ? `${index + 1}. ${who}` : who;
}

function explained(page, { faces, threshold, model }) {
  if (!faces.length) return note("warn", "No face was found. Try a photo that is closer, or better lit.");
  return [
    faces.map((face, index) =>
      h(
        "article.card.verdict",
        h("header", h("h3", caption(face, index, faces)), badge(face.decision)),
        h("p.muted", meaning(face, index, threshold)),
        face.similarity !== null && gauge(face, threshold),
        face.candidates.length > 0 && candidates(page, face.candidates),
      ),
    ),
    h(
      "small.muted",
      model.id === null ? "Answered by the stored templates." : `Answered by the ${model.method} model.`,
    ),
  ];
}

function meaning(face, index, threshold) {
  if (face.reason) return face.reason.detail;
  if (index > 0) return "Not the main face. A door sees only that one, unless it asks for more.";
  if (face.decision === "unknown" && face.similarity >= threshold) return "Close, but the model turned them away.";
  return MEANINGS[face.decision];
}

function gauge({ decision, similarity }, threshold) {
  const along = (value) => `${100 * Math.min(Math.max(value, 0), 1)}%`;
  const level = h("div.level", { style: { width: along(similarity) } });
  const mark = h("div.mark", { style: { left: along(threshold) } });
  const figure = (name, value) => h("span", `${name} `, h("strong", score(value)));
  const figures = h("p", figure("Similarity", similarity), figure("Threshold", threshold));
  return h(`div.gauge.${toneOf(decision)}`, h("div.track", level, mark), figures);
}

function candidates(page, closest) {
  const entry = ({ subject, similarity }) =>
    h("li", h("a", { href: page.link("people", subject) }, subject), h("span.muted", score(similarity)));
  return h("div", h("small.muted", "Closest people"), h("ol.candidates", closest.map(entry)));
}
