import { h } from "../lib/dom.js";
import { count, moment, words } from "../lib/format.js";
import { Refusal } from "../lib/refusal.js";
import { sleep } from "../lib/tasks.js";
import { toast } from "../lib/toasts.js";
import { button, note } from "../lib/widgets.js";

const POLL_MILLISECONDS = 400;
const RECENT_JOBS = 200;
const TITLES = { train: "Training", reextract: "Changing the pipeline", examine: "Examination" };

const isUnfinished = (job) => job.finished_at === null;

/**
 * The progress of each job of `kind` that is under way, and the error of each gallery's last one if it failed.
 * The page is refreshed when a job ends.
 */
export async function recentJobs(page, kind, query) {
  const { items } = await page.api.get("v1/jobs", { ...query, limit: RECENT_JOBS });
  const jobs = items.filter((job) => job.kind === kind);
  const lastOfEach = [...Map.groupBy(jobs, (job) => job.gallery).values()].map(([newest]) => newest);
  return [
    lastOfEach.filter((job) => job.error).map(failure),
    jobs.filter(isUnfinished).map((job) => jobProgress(page, job)),
  ];
}

function failure({ kind, gallery, request, error, finished_at: time }) {
  const task = request.activate === "if_none_is" ? "Automatic retraining" : TITLES[kind];
  return note("bad", `${task} of ${gallery} failed on ${moment(time)}. ${error.detail}`);
}

const restarts = (job) => `It began again ${count(job.restarts, "time")}, because faces were erased meanwhile.`;

function jobProgress(page, first) {
  const title = `${TITLES[first.kind]}: ${first.gallery}`;
  const bar = h("progress", { max: 1, value: 0, "aria-label": title });
  const message = h("p.muted");

  async function watch() {
    let job = first;
    while (isUnfinished(job)) {
      bar.value = job.progress;
      message.textContent = [job.message || words(job.status), job.restarts > 0 && restarts(job)]
        .filter(Boolean)
        .join(". ");
      await sleep(POLL_MILLISECONDS, page.signal);
      const polled = await page.api.get(`v1/jobs/${job.id}`).catch(Refusal.only);
      if (!(polled instanceof Refusal)) job = polled;
      else if (!polled.isTemporary) throw polled;
    }
    if (!job.error) toast(`${TITLES[job.kind]} ${job.status === "cancelled" ? "was cancelled" : "has finished"}.`);
    await page.refresh();
  }

  watch();
  const cancel = button("Cancel", () => page.api.post(`v1/jobs/${first.id}/cancel`));
  return h("section.card", h("header", h("h2", title), cancel), bar, message);
}
