// The table of the waits between linked tasks.
import { labelOf, trace } from "./data.js";
import { byId, element, hint } from "./dom.js";
import { formatCount } from "./format.js";
import { follow, zoomAround } from "./navigation.js";
import { waitOf } from "./relations.js";
import { sortableTable, timeColumn } from "./table.js";

/** @typedef {typeof trace.waits[number]} WaitRow */

/** Of those on the timeline. @param {WaitRow} row */
function goToLongestWait({ from, to }) {
  const nameOf = (/** @type {number} */ item) => trace.sites[labelOf(item).site]?.name ?? trace.noTaskName;
  const arrows = trace.arrows.filter((arrow) => nameOf(arrow.from) === from && nameOf(arrow.to) === to);
  if (arrows.length === 0) return;
  const longest = arrows.reduce((known, arrow) => (waitOf(arrow) > waitOf(known) ? arrow : known));
  zoomAround(longest.sent, longest.sent + waitOf(longest));
  follow(longest, "to");
}

export function startWaits() {
  /** @type {import("./table.js").Column<WaitRow>[]} */
  const columns = [
    {
      title: "sent in",
      className: "text",
      value: (row) => row.from,
      show: (row) => [element("button", {}, [row.from])],
    },
    { title: "received in", className: "text", value: (row) => row.to },
    { title: "links", value: (row) => row.count, show: (row) => [formatCount(row.count)] },
    ...[timeColumn("total", "total wait"), timeColumn("p50"), timeColumn("p99"), timeColumn("max")],
  ];
  byId("waits").append(
    trace.waits.length > 0
      ? sortableTable(trace.waits, columns, "total wait", goToLongestWait)
      : hint("The trace has no link. Use link! or linked! where work passes between threads."),
  );
}
