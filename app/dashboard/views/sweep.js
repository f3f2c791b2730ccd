import { badge, card, h, notes, prose } from "../dom.js";
import { ms } from "../format.js";
import { plain, plot, rows } from "../plot.js";
import { label } from "../summary.js";
import { figure, minor, name, table } from "../table.js";
import { details } from "./latency.js";
import { chosenRun, runLink, TIMES } from "./runs.js";

function chart(runs, best) {
  const timed = runs.filter((run) => run.result);
  const typical = timed.every((run) => run.result.p50_ms !== null) ? "p50" : "mean";
  const { axis, thickness, height } = rows(timed.map((run) => run.label + (run.result.software ? " (software)" : "")));
  return plot("Each run's p50 and p95", 70 + height, (colours) => ({
    traces: [{
      type: "bar",
      orientation: "h",
      width: thickness,
      x: timed.map((run) => run.result[`${typical}_ms`]),
      y: timed.map((_, at) => at),
      marker: { color: timed.map((run) => colours.series(run.at === best ? 1 : 0)) },
      error_x: { visible: typical === "p50", symmetric: false, array: timed.map(({ result }) => (result.p95_ms ?? result.p50_ms) - result.p50_ms), arrayminus: [], color: colours.text, thickness: 1.5 },
      hovertext: timed.map(({ label, result }) => `${plain(label)}<br>${typical} ${ms(result[`${typical}_ms`])}, p95 ${ms(result.p95_ms)}`),
    }],
    xaxis: { title: typical === "p50" ? "p50, with a line to p95, ms" : "mean, ms" },
    yaxis: axis,
  }));
}

export async function sweep(report, context) {
  const { best } = report.result;
  const runs = report.result.runs.map((run, at) => ({ ...run, at }));
  const chosen = runs[chosenRun(context.query, runs, best)];
  const title = (run) => h(
    "div.row",
    runLink(report, run.at, chosen.at, run.label),
    run.at === best && badge("best", "good"),
    run.error && badge("failed", "bad"),
    run.warnings.length > 0 && badge("warning", "doubt"),
    run.result?.software && label("software"),
  );
  const columns = [name("Run", title), ...TIMES, minor(figure("Items/s", (run) => run.result?.throughput_items_per_s))];
  return {
    first: card("Runs", table("Runs", columns, runs), chart(runs, best)),
    rest: [
      h("h2", chosen.label),
      notes([chosen.error && ["bad", prose(chosen.error.message)], ...chosen.warnings.map((each) => ["doubt", prose(each.message)])].filter(Boolean)),
      chosen.result && (await details(report, chosen.at, chosen.result, context)),
    ],
  };
}
