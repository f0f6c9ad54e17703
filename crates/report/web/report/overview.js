/** @import { Demand, Input, Optimized, Outcome, Rank, Summary, Tuned } from "#web/contract.js" */
/** @import { Child } from "#web/ui/dom.js" */
/** @import { Column } from "#web/ui/table.js" */
import { optimizedParts } from "#web/tuning/changes.js";
import { h } from "#web/ui/dom.js";
import { amount, bytes, count, counted, flops, ns, percent, quoted, ratio, us } from "#web/ui/format.js";
import { largest } from "#web/ui/numbers.js";
import { filled, Table } from "#web/ui/table.js";
import { bar, barChart, card, codeName, command, prose, tiles } from "#web/ui/widgets.js";

/** A problem's bar is full only if it has at least this share of the time to give. */
const FULL_BAR_SHARE = 0.2;
/** A command for an input that is no file names this many of its problems. */
const MAX_TYPED_PROBLEMS = 40;

/** @param {Summary} summary */
function figures({ totals, step, each_step, steps, ranks, idle_share }) {
  const row = tiles([
    !!step && ["Length", ns(step.length_ns)],
    !!step && ["Busy", ns(step.busy_ns)],
    !!step && [`Idle, ${percent(idle_share)}`, ns(step.idle_ns)],
    !step && each_step.time_ns !== null && ["Time in kernels", ns(each_step.time_ns)],
    !!each_step.kernels && ["Kernels", count(each_step.kernels)],
    totals.nodes !== undefined && ["Ops", count(totals.nodes)],
    totals.initializer_elements !== undefined && ["Weights", amount(totals.initializer_elements)],
    ["Arithmetic", flops(each_step.flops)],
    ["Memory traffic", bytes(each_step.bytes)],
    ["Costs known for", percent(totals.known_share)],
  ]);
  if (totals.nodes !== undefined) return row;
  const ofRanks = ranks.length > 0 ? ` of one rank, as the mean over ${counted(ranks.length, "rank")}` : "";
  const ofSteps = steps > 1 ? `${ofRanks ? " and" : ", as the mean over"} ${counted(steps, "step")}` : "";
  return h("section", { class: "figures" }, h("h3", {}, `One step${ofRanks}${ofSteps}`), row);
}

/** @param {Summary} summary */
function rankTable({ ranks, slowest_rank }) {
  const badge = (/** @type {Rank} */ { rank }) => [
    `${rank} `,
    rank === slowest_rank && h("span", { class: "badge bad" }, "slowest"),
  ];
  /** @type {Column<Rank>[]} */
  const columns = [
    { header: "Rank", value: (row) => row.rank, cell: badge },
    { header: "Outside collectives", value: (row) => row.own_ns, format: ns },
    { header: "In collectives alone", value: (row) => row.collectives_ns, format: ns },
    { header: "Idle", value: (row) => row.idle_ns, format: ns },
    { header: "Step", value: (row) => row.length_ns, format: ns },
  ];
  const table = new Table({ label: "Ranks", columns, rows: ranks, sortedBy: columns[1].header, pageRows: 8 });
  return card(
    { title: "Ranks", note: "In one step. The others wait for the slowest in their collectives." },
    table.element,
  );
}

/** @param {Parameters<typeof overview>[0]} options */
function candidates({ input: { problems, problems_omitted, summary }, outcome, results, onSelect }) {
  const weight = (/** @type {Demand} */ row) => row.gain_share ?? row.share;
  const full = Math.max(FULL_BAR_SHARE, largest(problems.map((row) => weight(row) ?? 0)));
  const name = (/** @type {Demand} */ row) => [
    codeName(row.problem),
    row.label && h("small", { title: row.label }, row.label),
    weight(row) !== null && h("span", { class: "miniature" }, bar((weight(row) ?? 0) / full, "var(--ours)")),
  ];
  const saving = (/** @type {number} */ saved) => (saved === 0 ? "none" : us(saved));
  const applying = outcome?.applies ? results : undefined;
  /** @type {Column<Demand>[]} */
  const all = [
    { header: "Problem", value: (row) => row.problem, cell: name, class: "charted" },
    { header: "Possible gain", value: (row) => row.gain_ns, format: ns },
    { header: "Saved", value: (row) => outcome?.saved_us[row.problem], format: saving },
    { header: "Speed-up", value: (row) => applying?.get(row.problem)?.speedup, format: ratio },
    { header: "Share", value: (row) => row.share, format: percent },
    { header: "Time", value: (row) => row.time_ns, format: ns },
    { header: "Calls", value: (row) => row.calls, format: count },
  ];
  const columns = filled(all, problems);
  const choose = onSelect && ((/** @type {Demand} */ row) => onSelect(row.problem));
  const table = new Table({ label: "What to tune", columns, rows: problems, pageRows: 10, onSelect: choose });
  const notes = [
    summary &&
      (summary.totals.nodes === undefined
        ? "In one step. Shares leave out idle time."
        : "By their share of the FLOPs."),
    problems_omitted > 0 && `${count(problems_omitted)} lesser problems are left out.`,
  ];
  return card({ title: "What to tune", note: notes.filter(Boolean).join(" ") }, table.element);
}

/** @param {Summary} summary */
function breakdown({ parts, totals, step }) {
  const bars = parts.map(({ cause, name, share, time_ns }) => ({
    name,
    value: share,
    text: time_ns === null ? percent(share) : `${ns(time_ns)} · ${percent(share)}`,
    colour: cause === parts[0].cause ? "var(--ours)" : "var(--floor)",
  }));
  const whole = totals.nodes !== undefined ? "the FLOPs go" : step ? "a step goes" : "the time goes";
  return parts.length > 0 && card({ title: `Where ${whole}` }, barChart(bars));
}

/**
 * The command that tunes the input, in the folder where the report was made.
 * @param {Input} input
 */
function tuneCommand({ path, problems, model }) {
  const dims = (model?.dims ?? [])
    .filter((dim) => !dim.assumed)
    .flatMap((dim) => ["--dim", `${dim.name}=${dim.value}`]);
  // A name that starts with a dash would be taken for a flag.
  const words = path
    ? [path.replace(/^-/, "./-"), ...dims]
    : problems.slice(0, MAX_TYPED_PROBLEMS).map(({ problem }) => problem);
  return command(`kernsmith tune ${words.map(quoted).join(" ")} --report report.html`);
}

/**
 * @param {Input} input
 * @param {Optimized} optimized
 */
function optimizedOverview({ name, advice }, optimized) {
  const hero = h(
    "section",
    { class: "hero" },
    h("p", { class: "eyebrow" }, name),
    h("h1", {}, advice.headline),
    advice.reason && h("p", { class: "lead" }, prose(advice.reason)),
    optimized.changes.some((change) => change.kept) &&
      command(`kernsmith run -- ${optimized.command.map(quoted).join(" ")}`),
  );
  return h("div", { class: "page" }, hero, ...optimizedParts(optimized));
}

/**
 * @param {object} options
 * @param {Input} options.input
 * @param {Outcome | undefined} options.outcome Of the chosen device.
 * @param {Map<string, Tuned>} options.results Of that device.
 * @param {Child} options.devices What chooses it.
 * @param {Child} options.actions Shown in place of the command that tunes the input.
 * @param {((problem: string) => void) | undefined} options.onSelect
 */
export function overview(options) {
  const { input, outcome, devices, actions } = options;
  const { summary, advice, optimized } = input;
  if (optimized) return optimizedOverview(input, optimized);
  const measured = outcome?.applies ? outcome : undefined;
  const { headline, reason } = measured ?? advice;
  const ranks = summary && summary.ranks.length > 0 && counted(summary.ranks.length, "rank");
  const facts = [input.name, input.format !== "Arguments" && input.format, ranks, input.device];
  const hero = h(
    "section",
    { class: "hero" },
    h("p", { class: "eyebrow" }, facts.filter(Boolean).join(" · ")),
    h("h1", {}, headline),
    reason && h("p", { class: "lead" }, prose(reason)),
    devices,
  );
  const isOwn = outcome && (measured || !input.trace);
  const shouldTune = isOwn ? !outcome.is_complete : advice.tune;
  const next = [
    advice.next_step && h("p", {}, measured && h("b", {}, `${advice.headline}. `), prose(advice.next_step)),
    !measured && advice.tuning && h("p", {}, prose(advice.tuning)),
    actions || (shouldTune && tuneCommand(input)),
  ];
  const notices = [...input.warnings, ...(outcome?.warnings ?? []), ...(outcome && !measured ? [outcome.reason] : [])];
  return h(
    "div",
    { class: "page" },
    hero,
    next.some(Boolean) && h("section", { class: "card next" }, h("h2", {}, "What to do next"), ...next),
    notices.map((notice) => h("p", { class: "notice" }, prose(notice))),
    summary && figures(summary),
    summary && summary.ranks.length > 0 && rankTable(summary),
    h("div", { class: "lopsided" }, input.problems.length > 0 && candidates(options), summary && breakdown(summary)),
  );
}
