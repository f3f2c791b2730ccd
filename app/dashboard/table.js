import { fill, h } from "./dom.js";
import { count, number } from "./format.js";

const AT_FIRST = 100;

/** A column of numbers. `value` is a key of the rows, or a function of one. */
export function figure(title, value, format = number) {
  const of = typeof value === "string" ? (row) => row[value] : value;
  return { title, value: of, cell: (row) => format(of(row), row), style: ".figure" };
}

export const text = (title, cell, value) => ({ title, cell, value, style: "" });
export const name = (title, cell, value) => ({ title, cell, value, style: ".name" });
/** A column that a phone leaves out. */
export const minor = (column) => ({ ...column, style: `${column.style}.minor` });

function sorted(rows, value, sign) {
  const order = (a, b) => (a == null) - (b == null) || sign * ((a > b) - (a < b));
  return rows.toSorted((a, b) => order(value(a), value(b)));
}

/** With `sortBy`, a column's title, each column that has a `value` can be sorted. */
export function table(label, columns, rows, { sortBy } = {}) {
  const element = h("div.scroll", { role: "region", "aria-label": label, tabindex: 0 });
  columns = columns.filter(Boolean);
  let [key, sign, shown] = [columns.find((each) => each.title === sortBy), -1, AT_FIRST];

  function header(column) {
    const onclick = () => {
      sign = column === key ? -sign : column.style.includes("figure") ? -1 : 1;
      key = column;
      draw();
    };
    return h(
      `th${column.style}`,
      { scope: "col", "aria-sort": column === key && (sign > 0 ? "ascending" : "descending") },
      sortBy && column.value ? h("button", { type: "button", onclick }, column.title) : column.title,
    );
  }

  function more() {
    shown *= 5;
    draw();
  }

  function draw() {
    const visible = (key ? sorted(rows, key.value, sign) : rows).slice(0, shown);
    const line = (row) => h("tr", columns.map((column) => h(`td${column.style}`, [column.cell(row)])));
    fill(
      element,
      h("table", h("thead", h("tr", columns.map(header))), h("tbody", visible.map(line))),
      rows.length > shown && h("button", { type: "button", onclick: more }, `Show more of the ${count(rows.length)}`),
    );
  }

  draw();
  return element;
}
