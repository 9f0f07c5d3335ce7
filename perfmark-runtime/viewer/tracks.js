// Where things stand: lanes of rows down the page, and time across it.
import { NO_ITEM, items, trace } from "./data.js";
import { byId } from "./dom.js";
import { announce, select, showRange, state } from "./state.js";

export const SIZE = { names: 176, ruler: 22, row: 18, padding: 5, counter: 40 };
/** A lane starts with at most this many rows unfolded. */
const USUAL_ROWS = 10;

/** Items of one row never overlap, so they are in order of both start and end. @typedef {number[]} Row */

/** @param {(item: number) => boolean} wanted @returns {Row[][]} the rows of each track */
export function rowsWhere(wanted) {
  return trace.tracks.map(({ first, end }) => {
    /** @type {Row[]} */
    const rows = [];
    for (let item = first; item < end; item++) {
      if (wanted(item)) (rows[items.depth[item]] ??= []).push(item);
    }
    return rows;
  });
}

export const lanes = rowsWhere(() => true).map((rows, index) => {
  return { ...trace.tracks[index], rows, shown: Math.min(rows.length, USUAL_ROWS), top: 0, height: 0 };
});

export const counterLanes = trace.counters.map((counter) => {
  const extreme = (/** @type {(a: number, b: number) => number} */ pick) =>
    counter.points.reduce((most, { value }) => pick(most, value), 0);
  return { ...counter, low: extreme(Math.min), high: extreme(Math.max), top: 0, height: SIZE.counter };
});

export function layOut() {
  for (const lane of lanes) lane.height = Math.max(lane.shown, 2) * SIZE.row + 2 * SIZE.padding;
  let top = SIZE.ruler;
  for (const lane of [...lanes, ...counterLanes]) {
    lane.top = top;
    top += lane.height;
  }
  byId("extent").style.height = `${top}px`;
  announce("view");
}

/** @param {typeof lanes[number]} lane */
export function toggleLane(lane) {
  lane.shown = lane.shown < lane.rows.length ? lane.rows.length : Math.min(lane.rows.length, 2);
  layOut();
}

export const plotWidth = () => Math.max(byId("timeline").clientWidth - SIZE.names, 1);

/** @param {number} x in the timeline */
export const timeAt = (x) => state.from + ((x - SIZE.names) / plotWidth()) * (state.to - state.from);

/** The top of an item's row, or of the last row if its own is folded away. @param {number} item */
export function topOf(item) {
  const lane = lanes[items.track[item]];
  return lane.top + SIZE.padding + Math.min(items.depth[item], lane.shown - 1) * SIZE.row;
}

/** The first index from `low` on that passes a test that, once passed, stays passed. @param {number} low @param {number} high @param {(index: number) => boolean} passes */
export function firstWhere(low, high, passes) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @param {Row | undefined} row @param {number} time */
export function nearestIn(row, time) {
  if (!row) return NO_ITEM;
  const after = firstWhere(0, row.length - 1, (index) => items.end[row[index]] >= time);
  const before = row[Math.max(after - 1, 0)];
  return distanceTo(before, time) < distanceTo(row[after], time) ? before : row[after];
}

/** @param {number} item @param {number} time */
export const distanceTo = (item, time) => Math.max(items.start[item] - time, time - items.end[item], 0);

/** @param {number} item */
export function zoomTo(item) {
  const margin = Math.max((items.end[item] - items.start[item]) * 0.2, 100);
  showRange(items.start[item] - margin, items.end[item] + margin);
}

/** Selects an item and brings it into sight, with no more movement than that takes. @param {number} item */
export function reveal(item) {
  if (item === NO_ITEM) return;
  const [lane, timeline, length] = [lanes[items.track[item]], byId("timeline"), state.to - state.from];
  if (items.depth[item] >= lane.shown) toggleLane(lane);
  const y = topOf(item) - timeline.scrollTop;
  if (y < SIZE.ruler || y + SIZE.row > timeline.clientHeight) timeline.scrollTop += y - timeline.clientHeight / 2;
  if (items.end[item] < state.from || items.start[item] > state.to) {
    showRange(items.start[item] - length / 3, items.start[item] + (2 * length) / 3);
  }
  select(item);
}

/** @param {number} item */
export function jumpTo(item) {
  if (item === NO_ITEM) return;
  zoomTo(item);
  reveal(item);
}
