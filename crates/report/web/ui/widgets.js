/** @import { Child, Props } from "#web/ui/dom.js" */
import { h } from "#web/ui/dom.js";
import { largest } from "#web/ui/numbers.js";

/**
 * @param {Child} label
 * @param {() => unknown} action
 * @param {Props} props
 */
export const button = (label, action, props = {}) =>
  h("button", { type: "button", class: "button", onclick: () => action(), ...props }, label);

/**
 * A button that looks like a link.
 * @param {Child} label
 * @param {() => unknown} action
 * @param {Props} props
 */
export const link = (label, action, props = {}) => button(label, action, { class: "link", ...props });

/**
 * @param {{ title: Child, note?: Child, tools?: Child }} head
 * @param {...Child} body
 */
export function card({ title, note, tools }, ...body) {
  const words = h("div", {}, h("h2", {}, title), note && h("p", { class: "muted" }, note));
  return h("section", { class: "card" }, h("header", {}, words, tools && h("div", { class: "tools" }, tools)), ...body);
}

/** @param {([string, Child] | null | undefined | false)[]} pairs */
export function facts(pairs) {
  const rows = pairs.filter((pair) => !!pair).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return h("dl", { class: "facts" }, rows);
}

/** @param {([string, string] | false)[]} figures */
export function tiles(figures) {
  const shown = figures.filter((figure) => !!figure);
  const tile = (/** @type {[string, string]} */ [name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "tiles" }, shown.map(tile));
}

/**
 * @param {number} share Of the width that there is.
 * @param {string} background
 */
export const bar = (share, background) =>
  h("span", { class: "track" }, h("i", { style: { width: `${100 * share}%`, background } }));

/** @param {{ name: string, value: number, text: string, colour: string }[]} bars */
export function barChart(bars) {
  const most = largest(bars.map(({ value }) => value));
  const rows = bars.map(({ name, value, text, colour }) => [
    h("span", { title: name }, name),
    bar(value / most, colour),
    h("span", { class: "number" }, text),
  ]);
  return h("div", { class: "comparison" }, rows);
}

/**
 * A problem or a path, which wraps after its commas, colons and slashes.
 * @param {string} name
 */
export const codeName = (name) =>
  h(
    "span",
    { class: "code" },
    name.split(/(?<=[,:/])/).map((part) => [part, h("wbr")]),
  );

/** @param {string} text With commands between backticks. */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @param {string} background */
export const swatch = (background) => h("i", { class: "swatch", style: { background } });

/** @param {[string, string][]} entries Each a CSS colour and its meaning. */
export function legend(entries) {
  const items = entries.map(([background, name]) => h("li", {}, swatch(background), name));
  return h("ul", { class: "legend" }, items);
}

/**
 * @param {string} title
 * @param {...Child} advice
 */
export const empty = (title, ...advice) => h("div", { class: "empty" }, h("h2", {}, title), ...advice);

/** @param {string} text */
export function command(text) {
  // A line may break after a hyphen, which would cut a flag in two.
  const words = text
    .split(/(?<= )(--[a-z]*)/)
    .map((part, index) => (index % 2 ? h("span", { class: "flag" }, part) : part));
  const code = h("code", {}, words);
  const copy = button("Copy", async () => {
    // Where the clipboard is not allowed, the selection is left for the user to copy.
    getSelection()?.selectAllChildren(code);
    await navigator.clipboard?.writeText(text).then(
      () => copy.replaceChildren("Copied"),
      () => copy.replaceChildren("Selected"),
    );
  });
  return h("div", { class: "command" }, code, copy);
}

/**
 * @template {string} T
 * @typedef {{ label: string, options: [T, string][], value: T, onChange: (value: T) => void }} Choice
 */

let radioGroups = 0;

/**
 * @template {string} T
 * @param {Choice<T>} choice
 */
export function segmented({ label, options, value, onChange }) {
  const name = `choice-${radioGroups++}`;
  const radios = options.map(([option, text]) => {
    const input = h("input", { type: "radio", name, value: option, checked: option === value });
    input.addEventListener("change", () => onChange(option));
    return h("label", {}, input, h("span", {}, text));
  });
  return h("div", { class: "segmented", role: "radiogroup", "aria-label": label }, radios);
}

/**
 * @template {string} T
 * @param {Choice<T>} choice
 */
export function select({ label, options, value, onChange }) {
  const items = options.map(([option, text]) => h("option", { value: option, selected: option === value }, text));
  const element = h("select", { "aria-label": label, "data-key": label }, items);
  element.addEventListener("change", () => onChange(options[element.selectedIndex][0]));
  return element;
}

/**
 * Text as it is searched. Each tool puts its own mark between the modules of a layer.
 * @param {string} text
 */
export const searchable = (text) => text.toLowerCase().replace(/\s*›\s*|[:/]/g, ".");

/**
 * A search field. Its listener gets a test for whether some text holds all the typed words.
 * @param {string} label
 * @param {(matches: (text: string) => boolean, query: string) => void} onInput
 */
export function searchField(label, onInput) {
  const field = h("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false" });
  field.addEventListener("input", () => {
    const query = searchable(field.value.trim());
    const words = query.split(/\s+/);
    const holdsAll = (/** @type {string} */ text) => words.every((word) => text.includes(word));
    onInput((text) => holdsAll(searchable(text)), query);
  });
  return field;
}
