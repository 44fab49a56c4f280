// A gallery's scores as two histograms, with the threshold that each target rate would give.

import { fill, h, svg } from "../lib/dom.js";
import { count, oneIn, people, percent, score } from "../lib/format.js";
import { actions, button, note } from "../lib/widgets.js";

const [LOWEST, HIGHEST] = [-0.4, 1];
const TICKS = [-0.2, 0, 0.2, 0.4, 0.6, 0.8];
const HOW_TO_FILL = "Scores appear once two people are enrolled, and someone has two photos.";

const along = (value) => `${(100 * (value - LOWEST)) / (HIGHEST - LOWEST)}%`;
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

export function scorePlot(spread, saved, onSave) {
  // The gallery's saved target need not be one of the server's steps.
  const others = spread.thresholds.filter((step) => step.target_fpir !== saved.target_fpir);
  const steps = [...others, saved].sort((a, b) => a.target_fpir - b.target_fpir);

  const line = h("div.threshold");
  const figures = h("dl.figures");
  const caution = h("div");
  const slider = h("input", { type: "range", max: steps.length - 1, value: steps.indexOf(saved), oninput: update });
  const save = button("Save target", () => onSave(steps[slider.value].target_fpir), "primary");

  function update() {
    const { target_fpir: target, response_threshold: response, ...step } = steps[slider.value];
    // A model with the response rule has a threshold of its own, and asks for less similarity.
    const threshold = response ? step.verify_threshold : step.threshold;
    line.style.left = along(threshold);
    fill(line, h("span", score(threshold)));
    slider.ariaValueText = `${oneIn(target)}, threshold ${score(threshold)}`;
    save.disabled = target === saved.target_fpir;
    fill(
      figures,
      figure("Target for strangers", oneIn(target)),
      figure("Threshold", score(threshold)),
      Boolean(response) && figure("The model's response threshold", score(response)),
      figure("Same-person scores above it", shareAbove(spread.edges, spread.same_person, threshold)),
    );
    const isLaxer = target > saved.target_fpir;
    fill(caution, isLaxer && note("warn", `This lets in more strangers than the saved ${oneIn(saved.target_fpir)}.`));
  }

  update();
  const isSparse = !sum(spread.strangers) || !sum(spread.same_person);
  const ends = h("span.ends", { "aria-hidden": "true" }, h("small", "Stricter"), h("small", "More lenient"));
  return h(
    "div.columns.scores",
    h("div.stack", chart(spread, line), legend(spread), isSparse && note("plain", HOW_TO_FILL)),
    h("div.stack", figures, h("label.field", "Target rate", slider, ends), caution, actions(save)),
  );
}

function chart({ edges, strangers, same_person }, line) {
  const frame = { viewBox: `${LOWEST} -1.15 ${HIGHEST - LOWEST} 1.15`, preserveAspectRatio: "none" };
  const description = { role: "img", "aria-label": "Histograms of stranger and same-person similarity" };
  const drawing = svg(
    "svg",
    { ...frame, ...description },
    bars("strangers", edges, strangers),
    bars("same", edges, same_person),
  );
  const ticks = TICKS.map((tick) => h("small", { style: { left: along(tick) } }, tick));
  return h("div.plot", drawing, line, h("div.ticks", { "aria-hidden": "true" }, ticks));
}

/** Scaled to its own peak, since pairs of strangers far outnumber photos. A rare score stays visible. */
function bars(series, edges, counts) {
  const peak = Math.max(...counts);
  return counts.map((inBin, index) => {
    const height = Math.max(inBin / peak, 0.012);
    const width = 0.86 * (edges[index + 1] - edges[index]);
    return inBin > 0 && svg(`rect.${series}`, { x: edges[index], y: -height, width, height });
  });
}

function legend({ strangers, same_person, people_sampled }) {
  return h(
    "p.legend",
    h("small.strangers", `Different people (${count(sum(strangers), "pair")})`),
    h("small.same", `Same person (${count(sum(same_person), "photo")})`),
    h("small.muted", `Similarity, among ${people(people_sampled)}`),
  );
}

function figure(name, value) {
  return h("div", h("dt", name), h("dd", value));
}

/** The bin that holds the threshold counts in proportion. */
function shareAbove(edges, counts, threshold) {
  if (!sum(counts)) return "No data";
  const part = (index) => (edges[index + 1] - threshold) / (edges[index + 1] - edges[index]);
  return percent(sum(counts.map((inBin, index) => inBin * Math.min(Math.max(part(index), 0), 1))) / sum(counts));
}
