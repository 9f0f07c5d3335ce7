// What snapshots were taken for, and what each thread was inside at the end.
import { NO_ITEM, captionOf, isCutShort, lengthOf, processText, trace } from "./data.js";
import { byId, element, hint, longList } from "./dom.js";
import { explanationOf } from "./explanation.js";
import { formatCount, formatMoment, formatTime } from "./format.js";
import { jumpTo, zoomAround } from "./navigation.js";
import { tabOf, whenShown } from "./panels.js";
import { state, whenChanged } from "./state.js";
import { sortableTable } from "./table.js";

/** @typedef {typeof trace.incidents[number]} Incident */

/** An incident without a task is shown with so much time before it. */
const TIME_BEFORE = 50e6;

/** A call that was stuck has gone on since. Negative unless it was slow or stuck. @param {Incident} incident */
const tookOf = ({ took, item }) => (took < 0 || item === NO_ITEM ? took : Math.max(took, lengthOf(item)));

/** @param {Incident} incident */
const causeOf = ({ took, item, reason }) =>
  (took >= 0 && explanationOf(item)?.sentence.replace(" of that", "")) || reason;

function showIncidents() {
  const taskText = (/** @type {Incident} */ { item }) => (item === NO_ITEM ? "" : captionOf(item));
  const tookCell = (/** @type {Incident} */ row) =>
    row.took < 0 ? "" : `${row.item !== NO_ITEM && isCutShort(row.item) ? "≥ " : ""}${formatTime(tookOf(row))}`;
  const process = { title: "process", value: (/** @type {Incident} */ row) => processText(row.process) };
  /** @type {import("./table.js").Column<Incident>[]} */
  const columns = [
    { title: "took", value: tookOf, show: (row) => [tookCell(row)] },
    {
      title: "task",
      className: "text",
      value: taskText,
      show: (row) => [element("button", {}, [taskText(row) || "–"])],
    },
    { title: "triggered at", value: (row) => row.time, show: (row) => [formatMoment(row.time, 1e5)] },
    ...(trace.processes.length > 1 ? [process] : []),
    {
      title: "cause",
      className: "text rest",
      value: causeOf,
      show: (row) => [element("span", { title: causeOf(row) }, [causeOf(row)])],
    },
  ];
  const rows = trace.incidents.toSorted((a, b) => tookOf(b) - tookOf(a) || b.time - a.time);
  const table = sortableTable(rows, columns, "took", ({ item, time }) =>
    item === NO_ITEM ? zoomAround(time - TIME_BEFORE, time) : jumpTo(item),
  );
  const lines = [...table.tBodies[0].rows];
  const markSelected = () =>
    lines.forEach(
      (line, index) =>
        (line.ariaCurrent = state.selected !== NO_ITEM && rows[index].item === state.selected ? "true" : null),
    );
  whenChanged("selection", markSelected);
  markSelected();
  byId("incidents").append(table);
}

function showStacks() {
  const lineOf = (/** @type {typeof trace.stacks[number]} */ { line, item }) => [
    item === NO_ITEM ? element("div", {}, [line]) : element("button", { onclick: () => jumpTo(item) }, [line]),
  ];
  if (trace.stacks.length === 0) byId("stacks").append(hint("No thread was inside a task at the end."));
  byId("stacks").append(...longList(trace.stacks, lineOf, (more) => element("div", {}, [more]), 1000));
}

export function startIncidents() {
  const count = trace.incidents.length;
  Object.assign(tabOf("incidents"), { hidden: count === 0, textContent: `Incidents (${formatCount(count)})` });
  tabOf("stacks").hidden = !trace.isBlackBox && trace.stacks.every(({ item }) => item === NO_ITEM);
  whenShown("incidents", showIncidents);
  whenShown("stacks", showStacks);
}
