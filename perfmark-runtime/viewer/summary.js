// The sortable tables: of sites, and of the waits between linked tasks.
import { NO_ITEM, hueOf, labelOf, tagsText, trace } from "./data.js";
import { byId, element, hint, swatch } from "./dom.js";
import { formatCount, formatTime } from "./format.js";
import { jumpTo } from "./tracks.js";

/**
 * @template Row
 * @typedef {{title: string, value: (row: Row) => number | string, show?: (row: Row) => (Node | string)[], className?: string}} Column
 */

/** @template Row @param {Row[]} rows @param {Column<Row>[]} columns @param {string} sortedBy @param {(row: Row) => void} [choose] */
function sortableTable(rows, columns, sortedBy, choose) {
  const lines = rows.map((row) => {
    const cells = columns.map(({ value, show, className = "" }) =>
      element("td", { className }, show?.(row) ?? [String(value(row))]),
    );
    return { row, line: element("tr", choose ? { className: "jumps", onclick: () => choose(row) } : {}, cells) };
  });
  const body = element(
    "tbody",
    {},
    lines.map(({ line }) => line),
  );
  const heads = columns.map(({ title, value, className = "" }) => {
    const onclick = () => {
      const ascending = head.ariaSort ? head.ariaSort === "descending" : typeof value(rows[0]) === "string";
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = ascending ? "ascending" : "descending";
      lines.sort(
        (a, b) => (value(a.row) < value(b.row) ? -1 : Number(value(a.row) > value(b.row))) * (ascending ? 1 : -1),
      );
      for (const { line } of lines) body.append(line);
    };
    /** @type {HTMLTableCellElement} */
    const head = element("th", { className, ariaSort: title === sortedBy ? "descending" : null }, [
      element("button", { onclick }, [title]),
    ]);
    return head;
  });
  return element("table", {}, [element("thead", {}, [element("tr", {}, heads)]), body]);
}

/** @template {string} Key @param {Key} key @param {string} title @returns {Column<Record<Key, number>>} */
const timeColumn = (key, title = key) => ({ title, value: (row) => row[key], show: (row) => [formatTime(row[key])] });

/** @typedef {typeof trace.summary[number]} SiteRow */

/** @param {SiteRow} row */
function slowestCall({ slowest, site }) {
  if (slowest === NO_ITEM) return "";
  const name = labelOf(slowest).name;
  return `${trace.sites[site].path.endsWith(name) ? "" : name} ${tagsText(slowest)}`.trim();
}

/** The row of lost time. It has no site and no calls. @returns {SiteRow} */
function lostRow() {
  const counts = { calls: 0, partial: 0, unknown: 0, polls: 0, errors: 0, panics: 0, cancelled: 0 };
  const times = { total: 0, lost: 0, busy: 0, idle: 0, p50: 0, p99: 0, max: 0 };
  return { site: NO_ITEM, slowest: NO_ITEM, self: trace.lostTime, ...counts, ...times };
}

/** A time that only some rows have. @param {keyof SiteRow} key @param {(row: SiteRow) => boolean} has @returns {Column<SiteRow>} */
const timeIf = (key, has) => ({
  title: key,
  value: (row) => (has(row) ? row[key] : -1),
  show: (row) => [has(row) ? formatTime(row[key]) : ""],
});

/** A count that is left out if no row has any. @param {keyof SiteRow} key @returns {Column<SiteRow>[]} */
const countIfAny = (key) =>
  trace.summary.some((row) => row[key] > 0)
    ? [{ title: key, value: (row) => row[key], show: (row) => [row[key] > 0 ? formatCount(row[key]) : ""] }]
    : [];

function sitesTable() {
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
          ? [swatch(hueOf(row.site)), element("button", { title: trace.sites[row.site].location }, [nameOf(row)])]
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
    ...(trace.summary.some(hasPolls) ? [timeIf("busy", hasPolls), timeIf("idle", hasPolls)] : []),
    ...[...countIfAny("errors"), ...countIfAny("panics"), ...countIfAny("cancelled")],
    { title: "slowest call", className: "text rest", value: slowestCall },
  ];
  const rows = [...trace.summary, ...(trace.lostTime > 0 ? [lostRow()] : [])].sort((a, b) => b.self - a.self);
  return sortableTable(rows, columns, "self", (row) => jumpTo(row.slowest));
}

/** @type {[(row: SiteRow) => boolean, string][]} */
const FOOTNOTES = [
  [(row) => row.partial > row.unknown, "* Some are unfinished or lost their start, and took longer than shown."],
  [(row) => row.unknown > 0, "* Some have an unknown end: they took longer than shown, and are in no percentile."],
  [(row) => row.lost > 0, "≥ Marks were lost inside some. That time may be their own or their children's."],
];

function waitsTable() {
  /** @type {Column<typeof trace.waits[number]>[]} */
  const columns = [
    { title: "sent in", className: "text", value: (row) => row.from },
    { title: "received in", className: "text", value: (row) => row.to },
    { title: "links", value: (row) => row.count, show: (row) => [formatCount(row.count)] },
    ...[timeColumn("total", "total wait"), timeColumn("p50"), timeColumn("p99"), timeColumn("max")],
  ];
  return sortableTable(trace.waits, columns, "total wait");
}

function causesTable() {
  /** @type {Column<typeof trace.causes[number]>[]} */
  const columns = [
    { title: "causes", className: "text", value: (row) => row.name },
    ...[timeColumn("blocked"), timeColumn("preempted"), timeColumn("waiting"), timeColumn("ready")],
    { title: "", className: "rest", value: () => "" },
  ];
  return sortableTable(trace.causes, columns, "");
}

export function startSummary() {
  byId("summary").append(trace.summary.length > 0 ? sitesTable() : hint("The trace has no task."));
  for (const [applies, text] of FOOTNOTES) {
    if (trace.summary.some(applies)) byId("summary").append(hint(text));
  }
  if (trace.causes.length > 0) byId("summary").append(causesTable());
  byId("summary").append(...trace.remarksOnCauses.map((remark) => hint(`(${remark})`)));
  byId("waits").append(
    trace.waits.length > 0
      ? waitsTable()
      : hint("The trace has no link. Use link! or linked! where work passes between threads."),
  );
}
