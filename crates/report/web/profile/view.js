// A trace in three linked views. Picking a slice or a point narrows the table; picking a row marks both.

/** @import { Trace } from "#web/contract.js" */
/** @import { Slice } from "#web/profile/icicle.js" */
/** @import { Point } from "#web/profile/roofline.js" */
import { icicle, lineage, slices } from "#web/profile/icicle.js";
import { Launches } from "#web/profile/launches.js";
import { roofline, rooflinePoints } from "#web/profile/roofline.js";
import { bringIntoView, fill, focus, h, responsive } from "#web/ui/dom.js";
import { familyLegend, hueOf } from "#web/ui/families.js";
import { byteRate, count, counted, flopRate, ns, percent } from "#web/ui/format.js";
import { kept } from "#web/ui/memory.js";
import { entry, sum, sumKnown } from "#web/ui/numbers.js";
import { Table } from "#web/ui/table.js";
import { barChart, button, card, codeName, facts, legend, link, searchField, segmented } from "#web/ui/widgets.js";

const LEADING_OPS = 7;

/** @typedef {"module" | "instance" | "family" | "pass" | "rank"} Grouping */
/**
 * What a reload comes back to.
 * @typedef {{ grouping: Grouping, path: string[], point?: string, problem: string | null, query: string }} Place
 */

/**
 * The path of names under which each grouping puts a row.
 * @param {Launches} launches
 * @returns {Record<Grouping, (row: number) => string[]>}
 */
function groupingsOf(launches) {
  const instance = (/** @type {number} */ row) => [...launches.modules(row), launches.op(row) || launches.kernel(row)];
  // The profiler numbers the instances of a class, as in `Block_7`. Summed, they are wide enough to read.
  const module = (/** @type {number} */ row) => instance(row).map((name) => name.replace(/_\d+$/, ""));
  const family = (/** @type {number} */ row) =>
    [launches.family(row), launches.op(row), launches.kernel(row)].filter(Boolean);
  const within = launches.trace.has_modules ? module : family;
  return {
    instance,
    module,
    family,
    pass: (row) => [launches.direction(row) || "either", ...within(row)],
    rank: (row) => [`rank ${launches.rank(row)}`, ...within(row)],
  };
}

export class ProfileView {
  /** @type {Point | null} */
  #point = null;
  /** The points that lay under the press which picked it. @type {Point[]} */
  #near = [];
  /** @type {string | null} */
  #problem = null;
  /** @type {number | null} */
  #marked = null;
  /** @type {((text: string) => boolean) | null} */
  #matches = null;
  /** @type {Set<number>} */
  #shown = new Set();
  /** @type {Grouping} */
  #grouping;
  /** @type {ReturnType<typeof kept<Place>>} */
  #place;
  #crumbs = h("nav", { class: "crumbs", "aria-label": "Modules" });
  #selection = h("div", { class: "selection", "aria-live": "polite" });
  #filter = searchField("Filter kernels", (matches, query) => {
    this.#matches = query ? matches : null;
    this.#narrow();
  });
  #launches;
  #columns;
  #focus;
  #table;
  #icicle;
  #roofline;

  /**
   * @param {Trace} trace
   * @param {string} name
   */
  constructor(trace, name) {
    const launches = new Launches(trace);
    const [groupings, points] = [groupingsOf(launches), rooflinePoints(launches)];
    const hasRanks = new Set(launches.all.map(launches.rank)).size > 1;
    const options = /** @type {[Grouping, string][]} */ ([
      ...(hasRanks ? [["rank", "Rank"]] : []),
      ...(trace.has_modules
        ? [
            ["module", "Module"],
            ["instance", "Instance"],
            ["family", "Family"],
          ]
        : [["family", "Family"], ...(trace.paths.some((path) => path.length > 0) ? [["instance", "Range"]] : [])]),
      ["pass", "Pass"],
    ]);
    this.#place = kept(`${name} profile`);
    const place = this.#place.get();
    this.#launches = launches;
    this.#columns = launches.columns();
    this.#grouping = (options.find(([grouping]) => grouping === place?.grouping) ?? options[0])[0];
    const root = slices(launches, groupings[this.#grouping]);
    this.#focus = (place?.path ?? []).reduce((slice, step) => slice.children.get(step) ?? slice, root);
    this.#point = points.find((point) => point.name === place?.point) ?? null;
    this.#problem = place?.problem ?? null;

    this.#icicle = responsive((width) =>
      icicle({ focus: this.#focus, marked: this.#marked, width, onPick: (slice) => this.#zoom(slice) }),
    );
    const stateOf = (/** @type {Point} */ point) => {
      if (point === this.#point || (this.#marked !== null && point.rows.includes(this.#marked))) return "marked";
      return point.rows.some((row) => this.#shown.has(row)) ? undefined : "dimmed";
    };
    // A second press on the same spot goes on to the next point there.
    const onPick = (/** @type {Point[]} */ near) => {
      const isSameSpot = near[0] === this.#near[0] && this.#point !== null;
      const next = isSameSpot ? near.indexOf(this.#point ?? near[0]) + 1 : 0;
      this.#pick(near[next] ?? null, near);
    };
    const { peaks, has_shapes: hasShapes } = trace;
    this.#roofline = responsive((width) => roofline({ points, peaks, stateOf, hasShapes, width, onPick }));
    const onSelect = (/** @type {number} */ row) => {
      this.#mark(row);
      bringIntoView(this.#selection);
    };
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
      options,
      value: this.#grouping,
      onChange: (grouping) => {
        this.#grouping = grouping;
        this.#zoom(slices(launches, groupings[grouping]));
      },
    });
    const notes = [
      "Times are sums over the whole trace. Click to zoom in.",
      !trace.has_modules && "The trace names no modules; PyTorch's profiler records them with with_stack=True.",
    ];
    const roofs = peaks
      ? `Nominal peaks of ${peaks.name}; memory at ${byteRate(peaks.bytes_per_second)}.`
      : "The device's peaks are unknown.";
    this.element = h(
      "div",
      { class: "page" },
      card(
        { title: "Where the time goes", note: notes.filter(Boolean).join(" "), tools: chooser },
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
      card({ title: "Kernels", note: trace.folding, tools: this.#filter }, this.#table.element),
    );
    this.#search(place?.query ?? "");
  }

  /** @param {string} problem */
  showProblem(problem) {
    [this.#point, this.#problem, this.#focus] = [null, problem, lineage(this.#focus)[0]];
    this.#search("");
    focus(this.#selection);
    bringIntoView(this.#selection);
  }

  /** @param {string} query */
  #search(query) {
    this.#filter.value = query;
    this.#filter.dispatchEvent(new Event("input"));
  }

  /**
   * @param {Point | null} point
   * @param {Point[]} near
   */
  #pick(point, near) {
    [this.#point, this.#near, this.#problem] = [point, near, null];
    if (point && !point.rows.some((row) => this.#focus.rows.includes(row))) [this.#focus] = lineage(this.#focus);
    this.#narrowToSomething();
    bringIntoView(this.#selection);
  }

  /** @param {Slice} slice */
  #zoom(slice) {
    [this.#focus, this.#point, this.#problem] = [slice, null, null];
    const hadFocus = [this.#icicle.element, this.#crumbs].some((part) => part.contains(document.activeElement));
    this.#narrowToSomething();
    if (hadFocus) this.#icicle.element.querySelector("button")?.focus({ preventScroll: true });
  }

  /** The typed filter may be off the screen, so it gives way to a click that it would leave with nothing. */
  #narrowToSomething() {
    this.#narrow();
    if (this.#shown.size === 0) this.#search("");
  }

  #narrow() {
    const [launches, matches, inPoint] = [this.#launches, this.#matches, this.#point && new Set(this.#point.rows)];
    const searched = ["kernel", "op", "params", "layer", "problem", "family"].map((name) => launches.texts(name));
    const rows = this.#focus.rows.filter(
      (row) =>
        (inPoint?.has(row) ?? true) &&
        (this.#problem === null || launches.problem(row).split(";").includes(this.#problem)) &&
        (matches?.(searched.map((text) => text(row)).join(" ")) ?? true),
    );
    this.#shown = new Set(rows);
    this.#table.show(rows);
    this.#table.mark(null);
    const path = lineage(this.#focus);
    fill(this.#crumbs, path.length > 1 && path.map((slice) => link(slice.name, () => this.#zoom(slice))));
    this.#mark(null);
    this.#place.set({
      grouping: this.#grouping,
      path: path.slice(1).map((slice) => slice.name),
      point: this.#point?.name,
      problem: this.#problem,
      query: this.#filter.value,
    });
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
      [this.#focus, this.#point, this.#problem] = [root, null, null];
      this.#search("");
    };
    const others = this.#point ? this.#near.filter((point) => point !== this.#point) : [];
    const links = others.map((point) =>
      h(
        "li",
        {},
        link(point.name, () => this.#pick(point, this.#near)),
      ),
    );
    const title =
      this.#point?.name ??
      (this.#problem && codeName(this.#problem)) ??
      (this.#focus.parent ? this.#focus.name : "All kernels");
    const isNarrowed = this.#point || this.#problem || this.#focus.parent || this.#matches;
    const note = counted(rows.length, "row") + (this.#matches ? ` that match “${this.#filter.value}”` : "");
    return card(
      { title, note, tools: isNarrowed && button("Clear", clear) },
      facts([
        ["Summed time", `${ns(time)} · ${percent(root.time ? time / root.time : null)} of all`],
        ["Launches", count(sum(rows.map((row) => launches.launches(row) ?? 1)))],
        ["Known costs", `${percent(time ? knownTime / time : null)} of the time`],
        ["Their floor", ns(sumKnown(known.map(launches.floor)))],
        ["Arithmetic", flopRate(rate(launches.flops))],
        ["Memory", byteRate(rate(launches.bytes))],
      ]),
      links.length > 0 && [h("h3", {}, "Also at this spot"), h("ul", { class: "spot" }, links)],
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
