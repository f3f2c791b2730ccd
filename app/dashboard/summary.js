// What a report comes to, in a few words and labels.

import { route } from "./api.js";
import { address, badge } from "./dom.js";
import { change, ms, number, plural, satisfaction } from "./format.js";

const CAVEATS = {
  simulated: "These figures come from a virtual clock and stored profiles. No model ran.",
  emulated: "The CPU stood in for a device that this machine lacks, so the times are not that device's.",
  software: "The CPU did this device's work, so the times are not the device's.",
  imported: "Another tool measured these figures.",
};

export const reportAddress = (id, query) => address(route`reports/${id}`, query);
export const isFinished = (report) => !["queued", "running"].includes(report.status);
export const explain = (caveat) => CAVEATS[caveat];
export const label = (caveat) => caveat && Object.assign(badge(caveat, "label"), { title: explain(caveat) ?? "" });

/** Why its figures are not plain measurements. */
export function caveats({ kind, job, result }) {
  const workers = result?.workers?.filter((each) => each.subgraphs_run) ?? [];
  const parts = [result, result?.baseline, result?.candidate, ...(result?.runs ?? []).map((run) => run.result)];
  const found = {
    simulated: job.simulate,
    emulated: workers.some((each) => each.emulated),
    software: [...parts, ...workers].some((each) => each?.software),
    imported: kind === "import",
  };
  return Object.keys(CAVEATS).filter((each) => found[each]);
}

export function outcome({ status, passed, result }) {
  if (status !== "succeeded") return badge(status, { running: "active", failed: "bad" }[status]);
  if (passed === null) return badge("inconclusive", "doubt");
  if (passed) return badge("passed", "good");
  return badge(result.verdict === "regressed" ? "regressed" : "over budget", "bad");
}

const typical = (run) => (run.p50_ms == null ? `mean ${ms(run.mean_ms)}` : `p50 ${ms(run.p50_ms)}`);
const HEADLINES = {
  latency: typical,
  sweep: ({ runs, best }) => `best ${typical(runs[best].result)}`,
  compare: (result) => (result.change_pct === null ? typical(result.candidate) : change(result.change_pct)),
  import: ({ runs }) => (runs.length === 1 ? typical(runs[0]) : plural(runs.length, "run")),
  calibrate: ({ calibrated }) => plural(calibrated.reduce((sum, each) => sum + each.measured, 0), "operator"),
  scenario: ({ slo_satisfaction: met, throughput_requests_per_s: rate }) =>
    met === null ? `${number(rate)} requests/s` : `${satisfaction(met)} in SLO`,
};

export const headline = ({ kind, result }) => result && HEADLINES[kind](result);
