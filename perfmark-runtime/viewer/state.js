// What is shown and selected, and who hears of a change.
import { NO_ITEM, items, trace } from "./data.js";
import { arrowsOf } from "./relations.js";

/** @typedef {{from: number, to: number}} Range */

/** The first and last time of the trace, with a margin. */
export const bounds = (() => {
  let [first, last] = [Infinity, 0];
  for (let item = 0; item < items.count; item++) {
    first = Math.min(first, items.start[item]);
    last = Math.max(last, items.end[item]);
  }
  for (const { points } of trace.counters) {
    first = Math.min(first, points[0].time);
    last = Math.max(last, points[points.length - 1].time);
  }
  first = Math.min(Math.max(first, trace.since), last);
  const margin = Math.max((last - first) / 100, 10);
  return { first, last, from: first - margin, to: last + margin };
})();

const SHORTEST_RANGE = Math.max(20, bounds.to / 2 ** 44);

export const state = {
  from: bounds.from,
  to: bounds.to,
  selected: NO_ITEM,
  /** @type {ReturnType<typeof arrowsOf>} */
  arrows: { sent: [], received: [] },
  /** The link that was followed last. @type {import("./relations.js").Arrow | undefined} */
  followed: undefined,
  /** What is being measured. @type {Range | undefined} */
  stretch: undefined,
};

/** "view" is whatever needs a new picture. @typedef {"view" | "range" | "selection" | "stretch"} Change */
const changes = new EventTarget();

/** @param {Change} change @param {() => void} listener */
export const whenChanged = (change, listener) => changes.addEventListener(change, listener);

/** @param {Change} change */
export const announce = (change) => changes.dispatchEvent(new Event(change));

/** Shows a range, moved and limited to what there is. @param {number} from @param {number} to */
export function showRange(from, to) {
  const length = Math.min(Math.max(to - from, SHORTEST_RANGE), bounds.to - bounds.from);
  state.from = Math.max(bounds.from, Math.min((from + to - length) / 2, bounds.to - length));
  state.to = state.from + length;
  announce("range");
  announce("view");
}

/** Multiplies the length of the range, and keeps a time in its place. @param {number} factor @param {number} around */
export function zoom(factor, around) {
  const possible = Math.max(factor, SHORTEST_RANGE / (state.to - state.from));
  showRange(around - (around - state.from) * possible, around + (state.to - around) * possible);
}

/** @param {number} share of the range */
export function pan(share) {
  const step = (state.to - state.from) * share;
  showRange(state.from + step, state.to + step);
}

/** @param {number} item */
export function select(item) {
  state.selected = item;
  state.arrows = item === NO_ITEM ? { sent: [], received: [] } : arrowsOf(item);
  announce("selection");
  announce("view");
}

/** Those who work long on a stretch hear of it only once it `isFinal`. @param {Range | undefined} stretch */
export function markStretch(stretch, isFinal = true) {
  state.stretch = stretch && stretch.to > stretch.from ? stretch : undefined;
  if (isFinal) announce("stretch");
  announce("view");
}
