import { path } from "../lib/api.js";
import { ask } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { dependentField, fixedField, numberField, selectField, textField } from "../lib/fields.js";
import { table } from "../lib/lists.js";
import { Refusal } from "../lib/refusal.js";
import { linkTo } from "../lib/routes.js";
import { actions, button, changeButton, heading, note } from "../lib/widgets.js";
import { recentJobs } from "../parts/job.js";

const PIPELINES = [
  ["neural", "Neural: for real doors"],
  ["classic", "Classic: no weights, frontal faces"],
];

const routeOf = (gallery) => path`v1/galleries/${gallery.name}`;

export async function galleries(page) {
  // Jobs are read first, so that one which ends meanwhile shows in its gallery.
  const jobs = await recentJobs(page, "reextract", { gallery: null });
  const [all, { notice }] = await Promise.all([page.api.all("v1/galleries"), page.api.get("readyz")]);
  const columns = {
    Name: ({ name }) => h("a", { href: linkTo(name, "people") }, name),
    Pipeline: ({ pipeline, pinned }) => [format.words(pipeline), !pinned && h("small.muted", "set by the first photo")],
    People: ({ subjects }) => format.number(subjects),
    Photos: ({ photos }) => format.number(photos),
    Target: ({ target_fpir }) => format.oneIn(target_fpir),
    Threshold: thresholdInUse,
    Actions: (gallery) =>
      actions(
        changeButton(page, "Edit", () => edit(page, gallery)),
        page.managesServer && button("Delete", () => erase(page, gallery)),
      ),
  };
  const add = page.managesServer && button("New gallery", () => create(page), "primary");
  return [
    heading("Galleries", "Separate groups of people, each with its own pipeline, target and models.", add),
    notice && note("warn", notice),
    jobs,
    h("div.card", table(columns, all)),
  ];
}

function thresholdInUse({ threshold, verify_threshold: similarity, response_threshold: response }) {
  if (!response) return format.score(threshold);
  return [format.score(similarity), h("small.muted", `and a response of ${format.score(response)}`)];
}

function targetField(value) {
  const hint = "How often a stranger's attempt may be accepted: 0.001 is 1 in 1,000. Empty is the pipeline's default.";
  return numberField("Target rate", { value, min: 0.000001, max: 0.1, hint });
}

async function create(page) {
  const hint = "Letters, digits, dots, dashes and underscores.";
  const gallery = await ask("New gallery", {
    fields: {
      name: textField("Name", { required: true, pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}", hint }),
      pipeline: selectField("Pipeline", [[null, "The best available"], ...PIPELINES]),
      target_fpir: targetField(),
    },
    submit: "Create",
    onSubmit: (values) => page.api.post("v1/galleries", values),
  });
  if (gallery) location.assign(linkTo(gallery.name, "start"));
}

function edit(page, gallery) {
  const warning =
    "Every stored photo is read again, and the old pipeline answers until that is done. Then all of this " +
    "gallery's models are erased, and the active one is trained again.";
  const pipeline = dependentField(selectField("Pipeline", PIPELINES, { value: gallery.pipeline }), (chosen) =>
    fixedField(chosen, chosen !== gallery.pipeline && gallery.photos > 0 && note("warn", warning)),
  );
  return ask(`Edit ${gallery.name}`, {
    fields: { pipeline, target_fpir: targetField(gallery.target_fpir) },
    submit: "Save",
    // A target that was never set follows the pipeline's default, so the one shown is sent with a new pipeline.
    onSubmit: ({ target_fpir }, changed) =>
      page.api.patch(routeOf(gallery), changed.pipeline ? { ...changed, target_fpir } : changed),
  });
}

async function erase(page, gallery) {
  const erased = await ask(`Delete ${gallery.name}?`, {
    lead: `This erases ${format.people(gallery.subjects)} and the gallery's models, keys and webhooks, for good.`,
    fields: { name: textField("Type its name to confirm", { required: true }) },
    submit: "Delete",
    kind: "danger",
    onSubmit({ name }) {
      if (name !== gallery.name) throw new Refusal(`That is not its name. Type ${gallery.name}.`);
      return page.api.delete(routeOf(gallery));
    },
  });
  if (!erased) return;
  if (gallery.name === page.gallery.name) history.replaceState(null, "", linkTo("default", "galleries"));
  await page.refresh();
}
