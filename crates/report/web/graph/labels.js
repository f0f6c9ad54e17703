// The words on boxes and wires, and the room that they need.

/** @import { Op, Tensor } from "#web/contract.js" */
/** @import { Hierarchy, Item } from "#web/graph/hierarchy.js" */
import { counted, flops, shape } from "#web/ui/format.js";
import { entry, largest, sum } from "#web/ui/numbers.js";

/** @typedef {{ title: string, badge: string, lines: string[], width: number, height: number }} Label */

export const FONT = "Inter, system-ui, -apple-system, 'Segoe UI', sans-serif";
export const TITLE_HEIGHT = 30;
export const LINE_HEIGHT = 15;
const MAX_CHARACTERS = 28;
const MAX_WEIGHT_LINES = 4;
/** The attributes of ONNX and MACE that a box shows, and the word before each. */
const SETTINGS = new Map([
  ["kernel_shape", "window"],
  ["kernels", "window"],
  ["strides", "stride"],
  ["dilations", "dilation"],
  ["group", "groups"],
  ["activation", ""],
  ["equation", ""],
]);

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
ruler.font = `600 100px ${FONT}`;
/** @type {Map<string, number>} */
const characterWidths = new Map();

/**
 * Measures by the character, since measuring ten thousand distinct names whole would take longer than the layout.
 * @param {string} text
 * @param {number} size
 */
export function textWidth(text, size) {
  let width = 0;
  for (const character of text) width += entry(characterWidths, character, () => ruler.measureText(character).width);
  return (width * size) / 100;
}

/**
 * The end of a name is what tells it from its neighbours'.
 * @param {string} name
 */
function shorten(name) {
  const characters = [...name.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, "\ufffd")];
  return (characters.length > MAX_CHARACTERS ? ["…", ...characters.slice(1 - MAX_CHARACTERS)] : characters).join("");
}

/** @param {Tensor} tensor */
export const volume = (tensor) => tensor.shape?.reduce((a, b) => a * b, 1) ?? null;

/**
 * @param {Item} item
 * @param {Item | null} stack
 * @param {Hierarchy} hierarchy
 * @returns {Label}
 */
export function labelOf(item, stack, hierarchy) {
  const [name, ...rest] = words(item, stack, hierarchy);
  const [title, lines] = [shorten(name), rest.map(shorten)];
  const badge = stack ? `×${stack.children.length}` : "";
  const marks = (item.kind === "module" ? 18 : 0) + (badge ? textWidth(badge, 11) + 22 : 0);
  const text = Math.max(textWidth(title, 13) + marks, largest(lines.map((line) => textWidth(line, 10.5))));
  const height = TITLE_HEIGHT + (lines.length > 0 ? lines.length * LINE_HEIGHT + 1 : 0);
  return { title, badge, lines, width: Math.ceil(text) + 28, height };
}

/**
 * @param {Item} item
 * @param {Item | null} stack
 * @param {Hierarchy} hierarchy
 */
function words(item, stack, { model, isConstant }) {
  if (item.kind === "input" || item.kind === "output") {
    return [item.name, `${item.kind} · ${model.tensors[item.index].element ?? "unknown type"}`];
  }
  if (item.kind !== "op") {
    const { ops } = stack ?? item;
    const total = sum(ops.map((index) => model.nodes[index].cost.flops));
    return item.open ? [item.name] : [item.name, counted(ops.length, "op") + (total ? ` · ${flops(total)}` : "")];
  }
  const op = model.nodes[item.index];
  const weights = op.inputs.filter((tensor) => isConstant[tensor]).map((tensor) => weightLine(model.tensors[tensor]));
  if (weights.length > MAX_WEIGHT_LINES) weights.splice(MAX_WEIGHT_LINES - 1, Infinity, "more weights…");
  const role = ["", op.op.toLowerCase()].includes(item.role) ? "" : item.role;
  return [op.op, ...[role, ...weights, settingsLine(op)].filter(Boolean)];
}

/**
 * The attributes that the shapes around an op do not give away.
 * @param {Op} op
 */
function settingsLine({ family, attributes }) {
  const settings = attributes.flatMap(({ name, value }) => {
    const [word, values] = [SETTINGS.get(name), [value].flat()];
    if (word === undefined || values.every((one) => one === 1 || one === "NOOP")) return [];
    if (word === "window" && family === "conv") return [];
    return `${word} ${values.every((one) => one === values[0]) ? values[0] : values.join("×")}`.trim();
  });
  return settings.join(" · ");
}

/** @param {Tensor} tensor */
function weightLine({ name, values, shape: sizes }) {
  const literal =
    values && values.length <= 4 && values.map((value) => (value.length > 8 ? Number(value).toPrecision(3) : value));
  if (literal) return sizes?.length === 0 ? `= ${literal[0]}` : `= [${literal.join(", ")}]`;
  return `${/(?:^|[./_])(bias|running_mean|running_var)$/.exec(name)?.[1] ?? "weight"} ${shape(sizes)}`;
}

/**
 * The shape of the largest tensor on a wire, and how many others there are.
 * @param {Tensor[]} tensors
 */
export function wireLabel(tensors) {
  const main = tensors.reduce((a, b) => ((volume(b) ?? 0) > (volume(a) ?? 0) ? b : a));
  // The length of a list of sizes would read as a count.
  if (tensors.length > 1 && (main.shape?.length ?? 0) < 2) return counted(tensors.length, "tensor");
  return shape(main.shape) + (tensors.length > 1 ? ` +${tensors.length - 1}` : "");
}
