// Where things stand: lanes of rows down the page, and time across it.
import { NO_ITEM, items, processText, trace, trackDetail } from "./data.js";
import { byId } from "./dom.js";
import { formatValue } from "./format.js";
import { announce, state } from "./state.js";
import { BOLD, REGULAR } from "./text.js";

/** `names` follows the window and the longest name. */
export const SIZE = { names: 176, ruler: 22, row: 18, padding: 5, counter: 40, indent: 12 };
/** A lane starts with at most this many rows unfolded. */
const USUAL_ROWS = 10;

/** Items of one row never overlap, so they are in order of both start and end. @typedef {number[]} Row */
/** @typedef {typeof lanes[number]} Lane */
/** @typedef {typeof counterLanes[number]} CounterLane */
/** @typedef {Lane | CounterLane} AnyLane */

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
  const [track, shown] = [trace.tracks[index], Math.min(rows.length, USUAL_ROWS)];
  const place = { isFolded: false, isHidden: false, top: 0, height: 0 };
  return { ...track, index, detail: trackDetail(track), rows, shown, ...place };
});

export const counterLanes = trace.counters.map((counter) => {
  const values = counter.points.map(({ value }) => value).filter(Number.isFinite);
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), values[0] ?? 0));
  const range = `${formatValue(low, 4)} to ${formatValue(high, 4)}`;
  const detail = [processText(counter.process), range].filter(Boolean).join(" · ");
  return { ...counter, low, high, detail, isFolded: false, isHidden: false, top: 0, height: 0 };
});

/** From the top down. @type {AnyLane[]} */
export const allLanes = [...lanes, ...counterLanes];

const widestName = allLanes.reduce(
  (widest, { name, detail }) => Math.max(widest, BOLD.widthOf(name), REGULAR.widthOf(detail)),
  0,
);

export function fitNames() {
  // A folded lane has its thread id and the count of its rows on the same line.
  const MARGINS = 100;
  const most = Math.min(byId("timeline").clientWidth * 0.3, 340);
  SIZE.names = Math.round(Math.max(Math.min(Math.max(widestName + MARGINS, 176), most), 124));
}

/** @param {AnyLane} lane */
function heightOf(lane) {
  if (lane.isHidden) return 0;
  if (lane.isFolded) return SIZE.row + 2 * SIZE.padding;
  return "rows" in lane ? Math.max(lane.shown, 2) * SIZE.row + 2 * SIZE.padding : SIZE.counter;
}

/** The lanes of which some part is on the screen. */
export function lanesInSight() {
  const { scrollTop, clientHeight } = byId("timeline");
  const isInSight = (/** @type {AnyLane} */ { top, height }) =>
    height > 0 && top + height > scrollTop + SIZE.ruler && top < scrollTop + clientHeight;
  return allLanes.filter(isInSight);
}

/** After lanes have changed their heights. `anchor` stays where it is on the screen. @param {AnyLane | undefined} anchor */
export function layOut(anchor = lanesInSight()[0]) {
  const timeline = byId("timeline");
  const [offset, heightBefore] = [(anchor?.top ?? 0) - timeline.scrollTop, anchor?.height];
  let top = SIZE.ruler;
  for (const lane of allLanes) {
    Object.assign(lane, { top, height: heightOf(lane) });
    top += lane.height;
  }
  const hasShrunk = anchor && anchor.height < (heightBefore ?? 0);
  const scrollTop = Math.max((anchor?.top ?? 0) - (hasShrunk ? Math.max(offset, SIZE.ruler) : offset), 0);
  // Room is left below the last lane, or the browser would scroll back.
  byId("extent").style.height = `${Math.max(top, scrollTop > 0 ? scrollTop + timeline.clientHeight : 0)}px`;
  timeline.scrollTop = scrollTop;
  announce("view");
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
