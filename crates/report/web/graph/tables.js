/** @import { Model } from "#web/contract.js" */
/** @import { Measure } from "#web/graph/colouring.js" */
/** @import { Column } from "#web/ui/table.js" */
import { volume } from "#web/graph/labels.js";
import { h } from "#web/ui/dom.js";
import { hueOf } from "#web/ui/families.js";
import { brief, count, counted, percent, shape } from "#web/ui/format.js";
import { sum } from "#web/ui/numbers.js";
import { filled, Table } from "#web/ui/table.js";
import { card, codeName, searchField, swatch } from "#web/ui/widgets.js";

/**
 * @param {Model} model
 * @param {Measure[]} measures The first is the one to sort by.
 * @param {(op: number) => void} onSelect
 */
export function opTable({ nodes, tensors, problems }, measures, onSelect) {
  const outputs = (/** @type {number} */ index) => nodes[index].outputs.map((tensor) => tensors[tensor]);
  const shapes = (/** @type {number} */ index) => outputs(index).map((tensor) => shape(tensor.shape));
  const [leading, ...others] = measures.map(({ label, values, format }) => ({
    header: label,
    value: (/** @type {number} */ index) => values[index],
    format,
  }));
  const whole = sum(measures[0].values);
  return listing({ noun: "Op", length: nodes.length, sortedBy: leading.header, onSelect }, [
    wrappingColumn("Name", "name", (index) => nodes[index].name || nodes[index].op),
    { header: "Idx", value: (index) => nodes[index].rows.start + 1, format: String },
    {
      header: "Type",
      value: (index) => nodes[index].op,
      cell: (index) => [swatch(`var(--${hueOf(nodes[index].family)})`), nodes[index].op],
    },
    wrappingColumn("Layer", "layer", (index) => nodes[index].module.join(":")),
    { header: "Output", value: (index) => shapes(index).join(", ") },
    leading,
    { header: "Share", value: (index) => (leading.value(index) ?? 0) / whole || null, format: percent },
    ...others,
    wrappingColumn("Problem", "problem", (index) => [...new Set(problems[index])].join(" ")),
    ...quantisationColumns((index) => outputs(index)[0]),
  ]);
}

/**
 * @param {Model} model
 * @param {(tensor: number) => void} onSelect
 */
export function tensorTable({ tensors }, onSelect) {
  return listing({ noun: "Tensor", length: tensors.length, sortedBy: "Elements", onSelect }, [
    wrappingColumn("Name", "name", (index) => tensors[index].name),
    { header: "#", value: (index) => index + 1, format: String },
    { header: "Role", value: (index) => tensors[index].role },
    { header: "Type", value: (index) => tensors[index].element },
    { header: "Shape", value: (index) => shape(tensors[index].shape) },
    { header: "Elements", value: (index) => volume(tensors[index]), format: count },
    { header: "Values", value: (index) => tensors[index].values?.join(", ") },
    ...quantisationColumns((index) => tensors[index]),
  ]);
}

/**
 * A column of paths or problems, which wrap, since their ends tell them apart.
 * @param {string} header
 * @param {string} kind The cells' class.
 * @param {(row: number) => string} text
 * @returns {Column<number>}
 */
const wrappingColumn = (header, kind, text) => ({
  header,
  value: (row) => text(row) || null,
  cell: (row) => (text(row) ? codeName(text(row)) : null),
  class: kind,
});

/**
 * @param {(row: number) => Model["tensors"][number] | undefined} tensorOf
 * @returns {Column<number>[]}
 */
const quantisationColumns = (tensorOf) => [
  { header: "Scale", value: (row) => tensorOf(row)?.quantisation?.scale, format: brief },
  { header: "Zero point", value: (row) => tensorOf(row)?.quantisation?.zero_point, format: String },
  { header: "Min", value: (row) => tensorOf(row)?.quantisation?.min, format: brief },
  { header: "Max", value: (row) => tensorOf(row)?.quantisation?.max, format: brief },
];

/**
 * @param {{ noun: string, length: number, sortedBy: string, onSelect: (row: number) => void }} options
 * @param {Column<number>[]} columns
 */
function listing({ noun, length, sortedBy, onSelect }, columns) {
  const [rows, label] = [Array.from({ length }, (_, index) => index), `${noun}s`];
  const table = new Table({ label, columns: filled(columns, rows), rows, sortedBy, onSelect });
  const words = (/** @type {number} */ row) =>
    columns.flatMap((column) => (column.format ? [] : column.value(row))).join(" ");
  const tools = searchField(`Filter ${label.toLowerCase()}`, (matches) =>
    table.show(rows.filter((row) => matches(words(row)))),
  );
  const note = `${counted(length, noun.toLowerCase())}. Click one to see it in the graph.`;
  return h("div", { class: "page" }, card({ title: label, note, tools }, table.element));
}
