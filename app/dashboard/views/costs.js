import { get, route } from "../api.js";
import { card, empty, field, filters, h, notes, prose, select } from "../dom.js";
import { count } from "../format.js";
import { plain, plot, short } from "../plot.js";
import { figure, name, table } from "../table.js";

const UNSUPPORTED = 2 ** 31 - 1;

/** onert's table as a list. An operation that is itself a backend is a transfer to it. */
const seriesOf = (costs, isSoftware) => Object.entries(costs).flatMap(([backend, operations]) =>
  Object.entries(operations).flatMap(([operation, kinds]) => Object.entries(kinds).map(([quant, points]) => ({
    operation,
    title: `${backend}${isSoftware(backend) ? " (software)" : ""}, ${quant === "1" ? "quantised" : "float"}`,
    points: points.filter(([, time]) => time !== UNSUPPORTED),
    isRefused: points.some(([, time]) => time === UNSUPPORTED),
  }))));

function curves(series) {
  const points = series.flatMap((each) => each.points);
  const scale = (at) => (points.every((point) => point[at] > 0) ? { type: "log", minorloglabels: "complete", dtick: "D2" } : { rangemode: "tozero" });
  return plot("Time by size", 380, (colours) => ({
    traces: series.map(({ title, points }, at) => ({
      name: short(title, 44),
      x: points.map(([size]) => size),
      y: points.map(([, time]) => time),
      mode: "lines+markers",
      line: { width: 1.5, color: colours.series(at) },
      hovertext: points.map(([size, time]) => `${plain(title)}<br>${count(size)} bytes: ${count(time)} µs`),
    })),
    showlegend: true,
    xaxis: { title: "bytes of inputs and outputs", ...scale(0), dtick: undefined, nticks: 8, exponentformat: "SI" },
    yaxis: { title: "µs", ...scale(1) },
  }));
}

export async function costs({ query, signal, show }) {
  const { pools, items } = await get("machines", signal);
  const pool = query.pool ?? (pools.includes("local") ? "local" : pools[0]);
  const found = pool ? await get(route`costs/${pool}`, signal) : {};
  const devices = items.filter((machine) => machine.pool === pool).flatMap((machine) => machine.devices);
  const isSoftware = (backend) => devices.some((each) => each.software && backend.startsWith(`${each.runtime}/${each.device}/`));
  const byOperation = Map.groupBy(seriesOf(found, isSoftware), (each) => each.operation);
  const points = (operation) => byOperation.get(operation).flatMap((each) => each.points.map((point) => [each.title, ...point]));
  const operations = [...byOperation.keys()].sort();
  const operation = byOperation.has(query.operation) ? query.operation : operations.toSorted((a, b) => points(b).length - points(a).length)[0];
  const inWords = (each) => (Object.hasOwn(found, each) ? `transfer to ${each}` : each);
  const series = byOperation.get(operation);
  show(
    h("h1", "Cost curves"),
    filters(
      "costs",
      field("Pool", select("pool", pools, pool)),
      series && field("Operation", select("operation", operations.map((each) => [each, inWords(each)]), operation)),
    ),
    series
      ? card(
        inWords(operation),
        notes(series.filter((each) => each.isRefused).map((each) => ["doubt", `${each.title}: marked as unsupported.`])),
        points(operation).length > 0 && [
          curves(series),
          h("small", "From calibrations and uploaded tables; the table does not record which."),
          h("details", h("summary", "The points"), table("Points", [
            name("Backend", (row) => row[0]),
            figure("Bytes", (row) => row[1], count),
            figure("µs", (row) => row[2], count),
          ], points(operation))),
        ],
      )
      : card(null, empty(prose("This pool has no costs yet. Run `benchd calibrate` with its `--pool` to measure them."))),
  );
}
