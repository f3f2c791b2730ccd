// Tiles and a table, from what `reports/{id}/metrics` serves.

import { card, tiles } from "../dom.js";
import { joined, mebibytes, number, satisfaction } from "../format.js";
import { figure, name, table } from "../table.js";

const UNITS = { bytes: [mebibytes, "MiB"], share: [satisfaction, ""] };
const shown = ({ unit }) => UNITS[unit] ?? [number, unit];
const title = ({ label }) => (/^p\d/.test(label) ? label : label[0].toUpperCase() + label.slice(1));

/** For a report with one run: the named metrics, then its extra ones. */
export const metricTiles = ({ metrics }, names) =>
  tiles([...names.map((wanted) => metrics.find((each) => each.name === wanted)), ...metrics.filter((each) => !each.core)].map((metric) => {
    const [format, unit] = shown(metric);
    return [title(metric), format(metric.values[0]), unit];
  }));

/** For a report with several runs, if they have extra metrics. */
export function extraMetrics({ runs, metrics }) {
  const columns = metrics.filter((each) => !each.core).map((metric) => {
    const [format, unit] = shown(metric);
    return figure(joined([title(metric), unit], " "), (at) => metric.values[at], format);
  });
  return columns.length > 0 && card(null, table("More metrics", [name("Run", (at) => runs[at]), ...columns], [...runs.keys()]));
}
