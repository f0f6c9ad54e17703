/** @import { Child } from "#web/ui/dom.js" */
import { fill, h } from "#web/ui/dom.js";
import { count, UNKNOWN } from "#web/ui/format.js";
import { button, link } from "#web/ui/widgets.js";

/**
 * @template R
 * @typedef {object} Column
 * @property {string} header
 * @property {(row: R) => string | number | null | undefined} value What the column is sorted by.
 * @property {(value: number) => string} [format] Makes the column numeric.
 * @property {(row: R) => Child} [cell] Shown in place of the value.
 * @property {string} [class]
 */

/** This many cells fit across a phone, unless one holds a chart. */
const MAX_UNWRAPPED_COLUMNS = 4;
/** On a phone, a row with up to this many cells wraps. A longer one would be too tall, and scrolls sideways. */
const MAX_WRAPPED_COLUMNS = 12;
const COLLATOR = new Intl.Collator("en", { numeric: true });

/**
 * A sortable table that shows its rows a page at a time.
 * @template R
 */
export class Table {
  element = h("div", { class: "table" });
  /** @type {R[]} */
  #rows = [];
  /** @type {R | null} */
  #selected = null;
  #page = 0;
  #sign = 1;
  #scroller = h("div", { class: "scroller", tabindex: 0, role: "region" });
  #pager = h("div", { class: "pager" });
  #options;
  #sortedBy;

  /**
   * @param {object} options
   * @param {string} options.label
   * @param {Column<R>[]} options.columns
   * @param {R[]} options.rows
   * @param {string} [options.sortedBy] The header of a numeric column.
   * @param {number} [options.pageRows]
   * @param {(row: R) => void} [options.onSelect] Makes the rows clickable.
   */
  constructor(options) {
    this.#options = { pageRows: 50, ...options };
    this.#sortedBy = options.columns.find((column) => column.header === options.sortedBy);
    this.#sign = -1;
    this.#scroller.ariaLabel = options.label;
    const { length } = options.columns;
    const isWide = length > MAX_UNWRAPPED_COLUMNS || options.columns.some((column) => column.class === "charted");
    if (isWide) this.element.classList.add(length > MAX_WRAPPED_COLUMNS ? "scrolls" : "wraps");
    this.element.append(this.#scroller, this.#pager);
    this.show(options.rows);
  }

  /** @param {R[]} rows */
  show(rows) {
    const column = this.#sortedBy;
    this.#rows = column ? rows.toSorted((a, b) => this.#compare(column.value(a), column.value(b))) : rows;
    this.#page = 0;
    this.#draw();
  }

  /**
   * Marks a row, and turns to its page.
   * @param {R | null} row
   */
  mark(row) {
    this.#selected = row;
    const position = row === null ? -1 : this.#rows.indexOf(row);
    if (position >= 0) this.#page = Math.floor(position / this.#options.pageRows);
    this.#draw();
  }

  /**
   * Unknown values come last in either direction.
   * @param {string | number | null | undefined} a
   * @param {string | number | null | undefined} b
   */
  #compare(a, b) {
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    return this.#sign * (typeof a === "number" && typeof b === "number" ? a - b : COLLATOR.compare(`${a}`, `${b}`));
  }

  #draw() {
    const { columns, pageRows, label } = this.#options;
    const [first, total] = [this.#page * pageRows, this.#rows.length];
    const body = this.#rows.slice(first, first + pageRows).map((row, index) => this.#row(row, index));
    const headings = columns.map((column) => this.#heading(column));
    fill(
      this.#scroller,
      h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body)),
      total === 0 && h("p", { class: "muted nothing" }, "Nothing matches."),
    );
    this.#pager.hidden = total <= pageRows;
    const range = `${count(first + 1)}–${count(first + body.length)} of ${count(total)}`;
    fill(this.#pager, h("span", { class: "muted" }, range), this.#turn("Previous", -1), this.#turn("Next", 1));
  }

  /**
   * @param {string} label
   * @param {number} step
   */
  #turn(label, step) {
    const page = this.#page + step;
    const turn = () => {
      this.#page = page;
      this.#draw();
    };
    const disabled = page < 0 || page * this.#options.pageRows >= this.#rows.length;
    return button(label, turn, { disabled, "data-key": label });
  }

  /** @param {Column<R>} column */
  #heading(column) {
    const sorted = column === this.#sortedBy;
    const sort = () => {
      const first = column.format ? -1 : 1;
      this.#sign = sorted ? -this.#sign : first;
      this.#sortedBy = column;
      this.show(this.#rows);
    };
    const order = sorted && (this.#sign > 0 ? "ascending" : "descending");
    const control = link(column.header, sort, { "data-key": column.header });
    return h("th", { scope: "col", class: column.format ? "number" : column.class, "aria-sort": order }, control);
  }

  /**
   * @param {R} row
   * @param {number} index
   */
  #row(row, index) {
    const { columns, onSelect } = this.#options;
    const cells = columns.map((column, position) => {
      const value = column.value(row);
      const text = typeof value === "number" && column.format ? column.format(value) : `${value ?? ""}` || UNKNOWN;
      const content = column.cell?.(row) ?? text;
      const isControl = position === 0 && onSelect;
      const props = {
        class: column.format ? "number" : column.class,
        title: text.length > 24 && text,
        "data-header": column.header,
        "data-unknown": text === UNKNOWN,
      };
      return h(
        "td",
        props,
        isControl ? h("button", { type: "button", class: "link", "data-key": `row ${index}` }, content) : content,
      );
    });
    const choose = () => {
      this.mark(row);
      onSelect?.(row);
    };
    return h("tr", { "aria-current": row === this.#selected && "true", onclick: onSelect && choose }, cells);
  }
}

/**
 * The columns that have a value in some row.
 * @template R
 * @param {Column<R>[]} columns
 * @param {R[]} rows
 */
export const filled = (columns, rows) => columns.filter((column) => rows.some((row) => column.value(row) != null));
