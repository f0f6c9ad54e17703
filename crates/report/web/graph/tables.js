/** @import { Model } from "#web/contract.js" */
/** @import { Measure } from "#web/graph/colouring.js" */
/** @import { Column } from "#web/ui/table.js" */
import { volume } from "#web/graph/labels.js";
import { h } from "#web/ui/dom.js";
import { brief, count, counted, shape } from "#web/ui/format.js";
import { Table } from "#web/ui/table.js";
import { card, searchField } from "#web/ui/widgets.js";

/**
 * @param {Model} model
 * @param {Measure[]} measures
 * @param {(op: number) => void} onSelect
 */
export function opTable({ nodes, tensors }, measures, onSelect) {
  const outputs = (/** @type {number} */ index) => nodes[index].outputs.map((tensor) => tensors[tensor]);
  const quantised = nodes.some((_, index) => outputs(index)[0]?.quantisation);
  const known = measures.filter(({ values }) => values.some((value) => value !== null));
  return listing("Op", nodes.length, onSelect, [
    { header: "Name", value: (index) => nodes[index].name || nodes[index].op, class: "code wide" },
    { header: "#", value: (index) => index, format: String },
    { header: "Type", value: (index) => nodes[index].op },
    {
      header: "Output",
      value: (index) =>
        outputs(index)
          .map((tensor) => shape(tensor.shape))
          .join(", "),
    },
    ...known.map(({ label, values, format }) => ({
      header: label,
      value: (/** @type {number} */ index) => values[index],
      format,
    })),
    ...(quantised ? quantisationColumns((index) => outputs(index)[0]) : []),
  ]);
}

/**
 * @param {Model} model
 * @param {(tensor: number) => void} onSelect
 */
export function tensorTable({ tensors }, onSelect) {
  return listing("Tensor", tensors.length, onSelect, [
    { header: "Name", value: (index) => tensors[index].name, class: "code wide" },
    { header: "#", value: (index) => index, format: String },
    { header: "Role", value: (index) => tensors[index].role },
    { header: "Type", value: (index) => tensors[index].element },
    { header: "Shape", value: (index) => shape(tensors[index].shape) },
    { header: "Elements", value: (index) => volume(tensors[index]), format: count },
    { header: "Values", value: (index) => tensors[index].values?.join(", ") },
    ...(tensors.some((tensor) => tensor.quantisation) ? quantisationColumns((index) => tensors[index]) : []),
  ]);
}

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
 * @param {string} noun
 * @param {number} length
 * @param {(row: number) => void} onSelect
 * @param {Column<number>[]} columns
 */
function listing(noun, length, onSelect, columns) {
  const [rows, label] = [Array.from({ length }, (_, index) => index), `${noun}s`];
  const table = new Table({ label, columns, rows, onSelect });
  const words = (/** @type {number} */ row) =>
    columns.flatMap((column) => (column.format ? [] : column.value(row))).join(" ");
  const tools = searchField(`Filter ${label.toLowerCase()}`, (matches) =>
    table.show(rows.filter((row) => matches(words(row)))),
  );
  const note = `${counted(length, noun.toLowerCase())}. Click one to see it in the graph.`;
  return h("div", { class: "page" }, card({ title: label, note, tools }, table.element));
}
