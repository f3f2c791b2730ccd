// What the check of a run's outputs found.

import { card, facts, h } from "../dom.js";
import { joined, number, plural, satisfaction } from "../format.js";
import { figure, minor, name, table } from "../table.js";
import { inUnit, metricColumn } from "./metrics.js";

const MOST_NAMED = 3;
const isSound = ({ finite, empty }) => finite && !empty;

/** Whether there is more to say than that the outputs are sound. */
export const hasFindings = (quality) => Boolean(quality) && (!isSound(quality) || Boolean(quality.reference) || quality.accuracy !== null);

function named(outputs) {
  const names = outputs.slice(0, MOST_NAMED).map((each) => each.name).join(", ");
  return outputs.length > MOST_NAMED ? `${names} and ${outputs.length - MOST_NAMED} more` : names;
}

function state({ finite, empty, broken, identical, outputs }) {
  if (!finite) return `${broken ? "broken: " : ""}NaN or infinity in ${named(outputs.filter((each) => !each.finite))}`;
  if (empty) return `no elements in ${named(outputs.filter((each) => each.empty))}`;
  return identical ? "identical to the reference's" : "finite and not empty";
}

function samples({ job, files }, { source, samples: count }) {
  const dataset = files.find((file) => `sha256:${file.sha256}` === (job.candidate ?? job).check?.dataset);
  return {
    inputs: "the job's inputs",
    random: plural(count, "random sample"),
    dataset: `${plural(count, "sample")} of ${dataset?.name ?? "the dataset"}`,
  }[source];
}

export const inOneLine = (report, quality) => `${state(quality)}, on ${samples(report, quality)}`;

const divergence = ({ index, type, name, snr_db: snr }) =>
  `operator ${index} (${type} ${name}): ${snr === null ? "NaN or infinity" : `SNR ${number(snr)} dB`}`;

/** Those that are not finite, then the noisiest. */
function worstFirst(outputs) {
  const rank = (each) => (each.finite && each.identical !== false ? Number.MAX_VALUE : (each.snr_db ?? -Number.MAX_VALUE));
  return outputs.toSorted((a, b) => a.finite - b.finite || Math.sign(rank(a) - rank(b)));
}

function outputTable({ outputs }, metrics) {
  const title = (each) => joined([each.name, each.reference_name !== each.name && each.reference_name], " against ");
  return table("Outputs", [
    name("Output, the worst first", (each) => [title(each), !isSound(each) && h("small", each.finite ? " empty" : " not finite")]),
    ...metrics.map((metric, at) => (at > 1 ? minor : (column) => column)(metricColumn(metric, (each) => each))),
    minor(figure("Largest error", "max_abs_error")),
  ], worstFirst(outputs));
}

export function qualityCard(report, quality, context, title = "Outputs") {
  if (!hasFindings(quality)) return null;
  const metrics = context.metrics.metrics.filter((each) => each.of_quality && quality[each.name] !== null);
  const figures = metrics.filter((each) => !quality.identical || each.name.includes("accuracy"));
  return card(
    title,
    facts({
      Outputs: state(quality),
      Reference: quality.reference,
      "Checked on": samples(report, quality),
      ...Object.fromEntries(figures.map((metric) => inUnit(metric, quality[metric.name]))),
      "Reference's accuracy": quality.reference_accuracy !== null && satisfaction(quality.reference_accuracy),
      "Largest error": !quality.identical && quality.max_abs_error !== null && number(quality.max_abs_error),
      "First departs at": quality.first_divergence && divergence(quality.first_divergence),
    }),
    quality.outputs.length > 1 && quality.reference && !quality.identical && outputTable(quality, metrics),
    quality.notes.map((note) => h("small", note)),
  );
}
