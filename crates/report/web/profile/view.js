// A trace in three linked views. Picking a slice or a point narrows the table; picking a row marks both.

/** @import { Trace } from "#web/contract.js" */
/** @import { Slice } from "#web/profile/icicle.js" */
/** @import { Point } from "#web/profile/roofline.js" */
import { icicle, lineage, slices } from "#web/profile/icicle.js";
import { Launches } from "#web/profile/launches.js";
import { roofline, rooflinePoints } from "#web/profile/roofline.js";
import { fill, h, responsive } from "#web/ui/dom.js";
import { familyLegend, hueOf } from "#web/ui/families.js";
import { byteRate, count, counted, flopRate, ns, percent } from "#web/ui/format.js";
import { entry, sum, sumKnown } from "#web/ui/numbers.js";
import { Table } from "#web/ui/table.js";
import { barChart, button, card, facts, legend, link, searchField, segmented } from "#web/ui/widgets.js";

const LEADING_OPS = 7;

export class ProfileView {
  /** @type {Point | null} */
  #point = null;
  /** @type {string | null} */
  #problem = null;
  /** @type {number | null} */
  #marked = null;
  /** @type {((text: string) => boolean) | null} */
  #matches = null;
  /** @type {Set<number>} */
  #shown = new Set();
  #crumbs = h("nav", { class: "crumbs", "aria-label": "Modules" });
  #selection = h("div", { class: "selection", "aria-live": "polite" });
  #launches;
  #columns;
  #focus;
  #table;
  #icicle;
  #roofline;

  /** @param {Trace} trace */
  constructor(trace) {
    const launches = new Launches(trace);
    const groupings = {
      instance: (/** @type {number} */ row) => [...launches.modules(row), launches.op(row) || launches.kernel(row)],
      // The profiler numbers the instances of a class, as in `Block_7`. Summed, they are wide enough to read.
      module: (/** @type {number} */ row) => groupings.instance(row).map((name) => name.replace(/_\d+$/, "")),
      family: (/** @type {number} */ row) =>
        [launches.family(row), launches.op(row), launches.kernel(row)].filter(Boolean),
      pass: (/** @type {number} */ row) => [launches.direction(row) || "either", ...groupings.module(row)],
    };
    const inModules = sum(launches.all.filter((row) => launches.modules(row).length > 0).map(launches.time));
    const grouping = inModules > 0 ? "module" : "family";
    const points = rooflinePoints(launches);
    this.#launches = launches;
    this.#columns = launches.columns();
    this.#focus = slices(launches, groupings[grouping]);

    this.#icicle = responsive((width) =>
      icicle({ focus: this.#focus, marked: this.#marked, width, onPick: (slice) => this.#zoom(slice) }),
    );
    const stateOf = (/** @type {Point} */ point) => {
      if (point === this.#point || (this.#marked !== null && point.rows.includes(this.#marked))) return "marked";
      return point.rows.some((row) => this.#shown.has(row)) ? undefined : "dimmed";
    };
    const onPick = (/** @type {Point} */ point) => {
      [this.#point, this.#problem] = [point === this.#point ? null : point, null];
      if (!point.rows.some((row) => this.#focus.rows.includes(row))) [this.#focus] = lineage(this.#focus);
      this.#narrow();
    };
    this.#roofline = responsive((width) => roofline({ points, peaks: trace.peaks, stateOf, width, onPick }));
    const onSelect = (/** @type {number} */ row) => this.#mark(row);
    /** @type {Table<number>} */
    this.#table = new Table({
      label: "Kernels",
      columns: this.#columns,
      rows: [],
      sortedBy: "Time",
      pageRows: 25,
      onSelect,
    });

    const chooser = segmented({
      label: "Group by",
      options: [
        ["module", "Module"],
        ["instance", "Instance"],
        ["family", "Family"],
        ["pass", "Pass"],
      ],
      value: grouping,
      onChange: (by) => this.#zoom(slices(launches, groupings[by])),
    });
    const filter = searchField("Filter kernels", (matches, query) => {
      this.#matches = query ? matches : null;
      this.#narrow();
    });
    const unnamed = "This trace names no modules; the profiler's with_stack=True records them.";
    const roofs = trace.peaks
      ? `Nominal peaks of the ${trace.peaks.name}; memory at ${byteRate(trace.peaks.bytes_per_second)}.`
      : "The device's peaks are unknown.";
    this.element = h(
      "div",
      { class: "page" },
      card(
        { title: "Where the time goes", note: inModules > 0 ? "Click to zoom in." : unnamed, tools: chooser },
        this.#crumbs,
        this.#icicle.element,
        legend(familyLegend(launches.all.map(launches.family))),
      ),
      h(
        "div",
        { class: "lopsided level" },
        card(
          { title: "Roofline", note: `A dot is one op and shape; its area is its time. ${roofs}` },
          this.#roofline.element,
        ),
        this.#selection,
      ),
      card({ title: "Kernels", note: trace.folding, tools: filter }, this.#table.element),
    );
    this.#narrow();
  }

  /** @param {string} problem */
  showProblem(problem) {
    [this.#point, this.#problem] = [null, problem];
    this.#zoom(lineage(this.#focus)[0]);
  }

  /** @param {Slice} slice */
  #zoom(slice) {
    [this.#focus, this.#point] = [slice, null];
    const hadFocus = this.#icicle.element.contains(document.activeElement);
    this.#narrow();
    if (hadFocus) this.#icicle.element.querySelector("button")?.focus({ preventScroll: true });
  }

  #narrow() {
    const [launches, matches, inPoint] = [this.#launches, this.#matches, this.#point && new Set(this.#point.rows)];
    const searched = ["kernel", "op", "params", "layer", "problem", "family"].map((name) => launches.texts(name));
    const rows = this.#focus.rows.filter(
      (row) =>
        (inPoint?.has(row) ?? true) &&
        (this.#problem === null || launches.problem(row) === this.#problem) &&
        (matches?.(searched.map((text) => text(row)).join(" ")) ?? true),
    );
    this.#shown = new Set(rows);
    this.#table.show(rows);
    this.#table.mark(null);
    const crumbs = lineage(this.#focus).map((slice) => link(slice.name, () => this.#zoom(slice)));
    fill(this.#crumbs, crumbs.length > 1 && crumbs);
    this.#mark(null);
  }

  /** @param {number | null} row */
  #mark(row) {
    this.#marked = row;
    this.#icicle.redraw();
    this.#roofline.redraw();
    fill(this.#selection, row === null ? this.#describeShown() : this.#describeRow(row));
  }

  #describeShown() {
    const [launches, rows] = [this.#launches, [...this.#shown]];
    const [root] = lineage(this.#focus);
    const [time, known] = [sum(rows.map(launches.time)), rows.filter((row) => launches.flops(row) !== null)];
    const knownTime = sum(known.map(launches.time));
    const rate = (/** @type {(row: number) => number | null} */ of) =>
      knownTime ? (1e9 * sum(known.map(of))) / knownTime : null;
    const clear = () => {
      this.#problem = null;
      this.#zoom(root);
    };
    const title = this.#point?.name ?? this.#problem ?? (this.#focus.parent ? this.#focus.name : "All kernels");
    const isNarrowed = this.#point || this.#problem || this.#focus.parent;
    return card(
      { title, note: counted(rows.length, "row"), tools: isNarrowed && button("Clear", clear) },
      facts([
        ["Time", `${ns(time)} · ${percent(root.time ? time / root.time : null)} of all`],
        ["Launches", count(sum(rows.map((row) => launches.launches(row) ?? 1)))],
        ["Known costs", `${percent(time ? knownTime / time : null)} of the time`],
        ["Their floor", ns(sumKnown(known.map(launches.floor)))],
        ["Arithmetic", flopRate(rate(launches.flops))],
        ["Memory", byteRate(rate(launches.bytes))],
      ]),
      rows.length > 1 && [h("h3", {}, "Ops with the most time"), this.#leadingOps(rows)],
    );
  }

  /** @param {number[]} rows */
  #leadingOps(rows) {
    const launches = this.#launches;
    /** @type {Map<string, { name: string, value: number, colour: string }>} */
    const ops = new Map();
    for (const row of rows) {
      const [name, colour] = [launches.op(row) || launches.kernel(row), `var(--${hueOf(launches.family(row))})`];
      entry(ops, name, () => ({ name, value: 0, colour })).value += launches.time(row) ?? 0;
    }
    const leading = [...ops.values()].sort((a, b) => b.value - a.value).slice(0, LEADING_OPS);
    return barChart(leading.map((op) => ({ ...op, text: ns(op.value) })));
  }

  /** @param {number} row */
  #describeRow(row) {
    const pairs = this.#columns.slice(1).map(({ header, value, format }) => {
      const cell = value(row);
      return cell != null && /** @type {[string, string]} */ ([header, format ? format(Number(cell)) : `${cell}`]);
    });
    return card({ title: this.#launches.kernel(row), tools: button("Clear", () => this.#narrow()) }, facts(pairs));
  }
}
