import { card, h } from "../dom.js";
import { joined } from "../format.js";
import { name, table } from "../table.js";
import { chosenRun, runLink, TIMES } from "./runs.js";
import { samples } from "./samples.js";

export async function imported(report, context) {
  const runs = report.result.runs.map((result, at) => ({ result, at }));
  const chosen = chosenRun(context.query, runs, 0);
  const figures = runs[chosen].result;
  const title = ({ result, at }) => runLink(report, at, chosen, joined([result.label, result.device], " on "));
  return {
    first: card(`Runs, from ${report.result.source}`, table("Runs", [name("Run", title), ...TIMES], runs)),
    rest: [
      runs.length > 1 && h("h2", figures.label),
      await samples(report, chosen, figures, context),
    ],
  };
}
