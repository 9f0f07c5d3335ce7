// The table of sites: over the whole trace, or within the marked stretch.
import { NO_ITEM, hueOf, labelOf, tagsText, trace } from "./data.js";
import { byId, element, hint, swatch } from "./dom.js";
import { currentFigures, emptySiteRow, whenFiguresChange } from "./figures.js";
import { formatCount, formatTime } from "./format.js";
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

/** @param {SiteRow[]} summary @param {number} lostTime */
function sitesTable(summary, lostTime) {
  const nameOf = (/** @type {SiteRow} */ row) => trace.sites[row.site]?.name ?? trace.lostName;
  const hasCalls = (/** @type {SiteRow} */ row) => row.calls > 0;
  const hasKnownCalls = (/** @type {SiteRow} */ row) => row.calls > row.unknown;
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
      show: (row) => [hasCalls(row) ? `${row.partial > 0 ? "*" : ""}${formatCount(row.calls)}` : ""],
    },
    timeIf("total", hasCalls),
    { ...timeColumn("self"), show: (row) => [`${row.lost > 0 ? "≥" : ""}${formatTime(row.self)}`] },
    ...[timeIf("p50", hasKnownCalls), timeIf("p99", hasKnownCalls), timeIf("max", hasKnownCalls)],
    ...(summary.some(hasPolls) ? [timeIf("busy", hasPolls), timeIf("idle", hasPolls)] : []),
    ...[...countIfAny(summary, "errors"), ...countIfAny(summary, "panics"), ...countIfAny(summary, "cancelled")],
    { title: "slowest call", className: "text rest", value: slowestCall },
  ];
  const lost = lostTime > 0 ? [{ ...emptySiteRow(NO_ITEM), self: lostTime }] : [];
  const rows = [...summary, ...lost].sort((a, b) => b.self - a.self);
  return sortableTable(rows, columns, "self", (row) => jumpTo(row.slowest));
}

/** @type {[(row: SiteRow) => boolean, string][]} */
const FOOTNOTES = [
  [(row) => row.partial > row.unknown, "* Some are unfinished or lost their start, and took longer than shown."],
  [(row) => row.unknown > 0, "* Some have an unknown end: they took longer than shown, and are in no percentile."],
  [(row) => row.lost > 0, "≥ Marks were lost inside some. That time may be their own or their children's."],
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
  panel.replaceChildren(
    ...(scope ? [hint(`${scope} Calls that touch it count, and their percentiles are of whole calls.`)] : []),
    summary.length > 0 ? sitesTable(summary, lostTime) : hint(`The ${scope ? "stretch" : "trace"} has no task.`),
    ...FOOTNOTES.filter(([applies]) => summary.some(applies)).map(([, text]) => hint(text)),
  );
  if (scope) return;
  if (trace.causes.length > 0) panel.append(causesTable());
  panel.append(...trace.remarksOnCauses.map((remark) => hint(`(${remark})`)));
}

export function startSummary() {
  whenFiguresChange("summary", showSummary);
}
