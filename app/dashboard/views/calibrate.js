import { address, badge, card, h, link, prose } from "../dom.js";
import { count, joined } from "../format.js";
import { failedToCalibrate } from "../summary.js";
import { figure, name, table } from "../table.js";

const remarks = ({ error, unsupported, skipped }) => error
  ? prose(error.message)
  : joined([unsupported.length && `refused: ${unsupported.join(", ")}`, skipped.length && `cannot run alone: ${skipped.join(", ")}`], "; ");

export const calibrate = ({ pool, result }) => ({
  first: card(
    `Calibration of ${result.backend}`,
    table("Calibrated models", [
      name("Model", (each) => [each.name, " ", failedToCalibrate(each) && badge("failed", "bad"), h("div", h("small", remarks(each)))]),
      figure("Operators", "measured", count),
      figure("Their sum, ms", (each) => (failedToCalibrate(each) ? null : each.operators_ms)),
      figure("Whole, ms", "whole_ms"),
    ], result.calibrated),
    h("p", "The times are in the pool's ", link(address("costs", { pool }), "cost curves"), "."),
  ),
});
