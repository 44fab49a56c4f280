// What cross-validation found, for a model or for a candidate that `auto` tried.

import { show } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { count, moment, number, oneIn, people, percent, score, words } from "../lib/format.js";
import { table } from "../lib/lists.js";
import { badge, facts, note } from "../lib/widgets.js";
import { withoutApiTerms } from "../lib/wording.js";

const RATES = {
  identified: ["Identified", "Enrolled people who were let in under their own name."],
  strangers_accepted: ["Strangers accepted", "People left out of the gallery who were let in."],
  misnamed: ["Misnamed", "Enrolled people who were let in as someone else."],
  rank1: ["Ranked first", "The right person was the closest, whatever the threshold."],
};

/** The same columns wherever reports are compared. */
export const RATE_COLUMNS = Object.fromEntries(
  ["identified", "strangers_accepted", "misnamed"].map((name) => [
    RATES[name][0],
    ({ report }) => report && [measured(report[name]), withoutModel(report.templates?.[name])],
  ]),
);

export function recipe({ method, features, decision }) {
  return [h("strong", method), h("small.muted", decision === "response" ? `${features}, response rule` : features)];
}

export function showReportCard(model) {
  const { report, trained_on: gallery } = model;
  const { scale_weights: weights, weights_learnt: wereLearnt, ...learnt } = model.details;
  const rates = Object.entries(RATES).map(([name, [title, meaning]]) => ({ name, title, meaning, ...report[name] }));
  const columns = {
    Measure: ({ title, meaning }) => [h("strong", title), h("small.muted", meaning)],
    Result: measured,
    "95% interval": ({ rate, low, high }) => rate !== null && `${percent(low)} to ${percent(high)}`,
    ...(report.templates && { "Without a model": ({ name }) => measured(report.templates[name]) }),
  };
  return show(
    `Report card of version ${model.version}`,
    report.warning && note("warn", withoutApiTerms(report.warning)),
    facts({
      Method: `${model.method} on ${model.features}, ${model.decision} rule`,
      Parameters: inWords(model.params),
      Learnt: inWords(learnt),
      "Trained on": `${people(gallery.subjects)}, ${count(gallery.photos, "photo")}, ${gallery.pipeline} pipeline`,
      "Measured at": `a target of ${oneIn(report.target_fpir)}`,
      Trained: moment(model.created_at),
      "Model id": model.id,
    }),
    table(columns, rates),
    report.notes.map((text) => note("plain", withoutApiTerms(text))),
    weights && scaleWeights(weights, wereLearnt),
    model.comparison && [h("h3", "What auto compared"), comparison(model.comparison)],
  );
}

function inWords(values) {
  const say = (value) => {
    if (typeof value === "boolean") return value ? "yes" : "no";
    return typeof value === "number" ? Number(value.toPrecision(4)) : (value ?? "automatic");
  };
  return Object.entries(values)
    .map(([name, value]) => `${words(name)}: ${say(value)}`)
    .join(" · ");
}

function scaleWeights(weights, wereLearnt) {
  const bar = ([side, weight]) =>
    h(
      "li",
      h("span", `${side} × ${side}`),
      h("div.track", h("div.level", { style: { width: `${100 * weight}%` } })),
      score(weight),
    );
  return [
    h("h3", "Weight of each patch size"),
    h("ul.weights", Object.entries(weights).map(bar)),
    !wereLearnt && note("plain", "They are equal, because nobody had a photo to spare for learning them."),
  ];
}

function comparison(candidates) {
  const outcome = ({ chosen, status, detail, seconds }) => [
    badge(chosen ? "chosen" : status),
    h("small.muted", detail ?? `${seconds} s`),
  ];
  return table({ Candidate: recipe, ...RATE_COLUMNS, Outcome: outcome }, candidates);
}

function withoutModel(templates) {
  return (templates?.rate ?? null) !== null && h("small.muted", `${percent(templates.rate)} without a model`);
}

function measured({ rate, count: hits, of }) {
  if (rate === null) return h("span.muted", "Not measured");
  return [percent(rate), h("small.muted", `${number(hits)} of ${number(of)}`)];
}
