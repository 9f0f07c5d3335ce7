// The table of sites: over the whole trace, or within the marked stretch.
import { NO_ITEM, hueOf, labelOf, tagsText, trace } from "./data.js";
import { byId, element, hint, swatch } from "./dom.js";
import { currentFigures, emptySiteRow, whenFiguresChange } from "./figures.js";
import { formatBytes, formatCount, formatTime } from "./format.js";
import { jumpTo } from "./navigation.js";
import { sortableTable, timeColumn } from "./table.js";

/** @template Row @typedef {import("./table.js").Column<Row>} Column */
/** @typedef {typeof trace.summary[number]} SiteRow */

/** @param {SiteRow} row */
function slowestCall({ slowest, site }) {
  if (slowest === NO_ITEM) return "";
  const name = labelOf(slowest).name;
  return `${trace.sites[site].path.endsWith(name) ? "" : name} ${tagsText(slowest)}`.trim();
}

/** A time that only some rows have. @param {keyof SiteRow} key @param {(row: SiteRow) => boolean} has @returns {Column<SiteRow>} */
const timeIf = (key, has) => ({
  title: key,
  value: (row) => (has(row) ? row[key] : -1),
  show: (row) => [has(row) ? formatTime(row[key]) : ""],
});

/** A count that is left out if no row has any. @param {SiteRow[]} rows @param {keyof SiteRow} key @returns {Column<SiteRow>[]} */
const countIfAny = (rows, key) =>
  rows.some((row) => row[key] > 0)
    ? [{ title: key, value: (row) => row[key], show: (row) => [row[key] > 0 ? formatCount(row[key]) : ""] }]
    : [];

/** In place of a site, for the row of time outside all tasks. */
const UNTRACED = -2;
/** With a lower percentage of perfmark's own, the estimates would only repeat the self times. */
const ESTIMATES_FROM = 2;
const WARNS_FROM = 10;

/** @param {SiteRow} row */
const estimateText = ({ tooShort, estimate }) =>
  tooShort ? "too short" : estimate >= 0 ? `~${formatTime(estimate)}` : "";

/** @param {SiteRow[]} summary */
const showsEstimates = (summary) =>
  summary.some((row) => row.tooShort || (row.estimate >= 0 && trace.overhead.percent >= ESTIMATES_FROM));

/** Its own, and those with its descendants' when pointed at. @param {"allocs" | "bytes"} key @param {"allAllocs" | "allBytes"} all @param {(figure: number) => string} format @returns {Column<SiteRow>} */
const allocationColumn = (key, all, format) => ({
  title: key,
  value: (row) => row[key],
  show: (row) => {
    const text = row.calls > 0 ? `${row.lost + row.partial + row.muted > 0 ? "≥" : ""}${format(row[key])}` : "";
    return [element("span", { title: `with its descendants: ${format(row[all])}` }, [text])];
  },
});

/** The figures that only the whole trace has. @param {SiteRow[]} summary @returns {Column<SiteRow>[]} */
const wholeTraceColumns = (summary) => [
  ...(trace.countsAllocations
    ? [allocationColumn("allocs", "allAllocs", formatCount), allocationColumn("bytes", "allBytes", formatBytes)]
    : []),
  ...(summary.some((row) => row.muted > 0) ? [timeIf("muted", (row) => row.muted > 0)] : []),
];

/** @param {SiteRow[]} summary @param {number} lostTime @param {boolean} isWhole */
function sitesTable(summary, lostTime, isWhole) {
  const lost = lostTime > 0 ? [{ ...emptySiteRow(NO_ITEM), self: lostTime }] : [];
  const untraced = isWhole && trace.untracedTime > 0 ? [{ ...emptySiteRow(UNTRACED), self: trace.untracedTime }] : [];
  const rows = [...summary, ...lost, ...untraced].sort((a, b) => b.self - a.self);
  const allTime = rows.reduce((sum, row) => sum + row.self, 0) || 1;
  const nameOf = (/** @type {SiteRow} */ row) =>
    trace.sites[row.site]?.name ?? (row.site === UNTRACED ? trace.untracedName : trace.lostName);
  /** @type {Column<SiteRow>} */
  const estimates = { title: "est. self", value: (row) => row.estimate, show: (row) => [estimateText(row)] };
  /** @type {Column<SiteRow>} */
  const shares = {
    title: "self %",
    value: (row) => row.self,
    show: (row) => [`${((100 * row.self) / allTime).toFixed(1)}%`],
  };
  const hasCalls = (/** @type {SiteRow} */ row) => row.calls > 0;
  const hasKnownCalls = (/** @type {SiteRow} */ row) => row.calls > row.unknown && !row.isThinned;
  const hasPolls = (/** @type {SiteRow} */ row) => row.polls > 0;
  /** @type {Column<SiteRow>[]} */
  const columns = [
    {
      title: "task",
      className: "text",
      value: nameOf,
      show: (row) =>
        hasCalls(row)
          ? [
              swatch(hueOf(row.site)),
              element("button", { title: `${nameOf(row)}\n${trace.sites[row.site].location}` }, [nameOf(row)]),
            ]
          : [nameOf(row)],
    },
    {
      title: "calls",
      value: (row) => row.calls,
      show: (row) => [
        hasCalls(row)
          ? `${row.partial > 0 ? "*" : ""}${row.muted > 0 || row.isThinned ? ">" : ""}${formatCount(row.calls)}`
          : "",
      ],
    },
    {
      ...timeColumn("total"),
      show: (row) => [hasCalls(row) ? `${row.isThinned ? "≥" : ""}${formatTime(row.total)}` : ""],
    },
    { ...timeColumn("self"), show: (row) => [`${row.lost > 0 ? "≥" : ""}${formatTime(row.self)}`] },
    // A stretch has no untraced time, so its shares would be of another whole.
    ...(isWhole ? [shares] : []),
    ...(showsEstimates(summary) ? [estimates] : []),
    ...[timeIf("p50", hasKnownCalls), timeIf("p99", hasKnownCalls), timeIf("max", hasKnownCalls)],
    ...(summary.some(hasPolls) ? [timeIf("busy", hasPolls), timeIf("idle", hasPolls)] : []),
    ...[...countIfAny(summary, "errors"), ...countIfAny(summary, "panics"), ...countIfAny(summary, "cancelled")],
    ...(isWhole ? wholeTraceColumns(summary) : []),
    { title: "slowest call", className: "text rest", value: slowestCall },
  ];
  return sortableTable(rows, columns, "self", (row) => jumpTo(row.slowest));
}

/** @type {[(row: SiteRow) => boolean, string][]} */
const FOOTNOTES = [
  [(row) => row.partial > row.unknown, "* Some are unfinished or lost their start, and took longer than shown."],
  [(row) => row.unknown > 0, "* Some have an unknown end: they took longer than shown, and are in no percentile."],
  [(row) => row.lost > 0, "≥ Marks were lost inside some. That time may be their own or their children's."],
  [(row) => row.isThinned > 0, "> The page has mostly its longest calls, so percentiles of a stretch would be wrong."],
  [(row) => row.muted > 0, "> The budget muted it: its other calls are missing, and their time is their callers'."],
  [
    (row) => showsEstimates([row]),
    "~ An estimate without perfmark's own cost. A call that is too short takes less than tracing it.",
  ],
];

function causesTable() {
  /** @type {Column<typeof trace.causes[number]>[]} */
  const columns = [
    { title: "causes", className: "text", value: (row) => row.name },
    ...[timeColumn("blocked"), timeColumn("preempted"), timeColumn("waiting"), timeColumn("ready")],
    { title: "", className: "rest", value: () => "" },
  ];
  return sortableTable(trace.causes, columns, "");
}

function showSummary() {
  const { summary, lostTime, scope } = currentFigures();
  const panel = byId("summary");
  const overhead = scope || !trace.overhead.sentence ? [] : [hint(`${trace.overhead.sentence}.`)];
  const isWarning = trace.overhead.percent >= WARNS_FROM;
  panel.replaceChildren(
    ...(isWarning ? overhead : []),
    ...(scope ? [hint(`${scope} Times are cut at its edges, but percentiles are of whole calls.`)] : []),
    summary.length > 0
      ? sitesTable(summary, lostTime, !scope)
      : hint(`The ${scope ? "stretch" : "trace"} has no task.`),
    ...FOOTNOTES.filter(([applies]) => summary.some(applies)).map(([, text]) => hint(text)),
    ...(isWarning ? [] : overhead),
  );
  if (scope) return;
  if (trace.causes.length > 0) panel.append(causesTable());
  panel.append(...trace.remarksOnCauses.map((remark) => hint(`(${remark})`)));
}

export function startSummary() {
  whenFiguresChange("summary", showSummary);
}
