import { badge, card, facts, h, prose } from "../dom.js";
import { joined, ms, number, plural } from "../format.js";
import { plot, rows } from "../plot.js";
import { figure, minor, name, table, text } from "../table.js";

const STAGES = ["preprocess", "invoke", "postprocess"];
const interval = (ends) => (ends ? ends.map(number).join(" to ") : "–");

function bars({ stages, pipeline: { comparison, io } }) {
  const ways = comparison
    ? { naive: (stage) => comparison.naive[`${stage}_ms`], optimized: (stage) => comparison.optimized[`${stage}_ms`] }
    : { [io]: (stage) => stages[stage].p50_ms };
  const names = Object.keys(ways);
  const { axis, thickness, height } = rows(names);
  return plot("Median time of each stage", 110 + height, (colours) => ({
    traces: STAGES.map((stage, at) => ({
      type: "bar",
      orientation: "h",
      name: stage,
      width: thickness,
      x: names.map((way) => ways[way](stage)),
      y: names.map((_, row) => row),
      marker: { color: colours.series(at) },
      hovertext: names.map((way) => `${stage}: ${ms(ways[way](stage))}`),
    })),
    barmode: "stack",
    showlegend: true,
    xaxis: { title: "median, ms" },
    yaxis: axis,
  }));
}

function savings({ tips, comparison }) {
  const agreement = { true: "The outputs agree", false: "The outputs DIFFER", null: "The outputs cannot be compared" };
  const { saving_ms: saving, saving_interval_ms: ends } = comparison;
  const effect = ends?.[0] > 0 ? `save ${ms(saving)} of` : ends?.[1] < 0 ? `add ${ms(-saving)} to` : "make no clear difference to";
  return card(
    "Savings",
    h("p.lead", `Together the tips ${effect} a step of ${ms(comparison.naive.whole_ms)}.`),
    h("small", `Saving: ${ms(saving)}, 95% interval ${interval(ends)}. ${agreement[comparison.outputs_agree]}, over ${plural(comparison.steps_checked, "step")}.`),
    table("Tips", [
      text("Tip", (each) => each.tip),
      name("Applied", (each) => (each.applied ? badge("yes", "good") : h("span.quiet", "no: ", prose(each.reason ?? "")))),
      figure("Saves, ms", "saving_ms"),
      minor(figure("95% interval", "saving_interval_ms", interval)),
    ], tips),
  );
}

export function pipeline(result) {
  const { preprocess, postprocess, state, decode, tips, comparison } = result.pipeline;
  const handover = (each) => `${each.output} to ${each.input}, ${each.copied ? `copied, as ${each.reason}` : "not copied"}`;
  return [
    card(
      "Stages",
      bars(result),
      table("Stages", [
        text("ms", (stage) => stage),
        ...["p50", "p95", "p99"].map((each) => figure(each, (stage) => result.stages[stage][`${each}_ms`])),
      ], STAGES),
      facts({
        Before: preprocess.join("\n"),
        After: postprocess.join("\n"),
        State: state.map(handover).join("\n"),
        Decoding: decode && `first token in ${ms(decode.time_to_first_token_ms)}, then ${number(decode.tokens_per_s)} a second`,
        Tips: !comparison && (joined(tips.map((each) => each.applied && each.tip)) || "none"),
      }),
    ),
    comparison && savings(result.pipeline),
  ];
}
