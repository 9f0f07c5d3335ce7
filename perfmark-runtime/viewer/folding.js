// Making room among many lanes: folding them, and hiding those that are idle.
import { NO_ITEM, items, lengthOf } from "./data.js";
import { byId } from "./dom.js";
import { formatCount } from "./format.js";
import { state, whenChanged } from "./state.js";
import { allLanes, firstWhere, lanes, lanesInSight, layOut } from "./tracks.js";

/** @typedef {import("./tracks.js").Lane} Lane */
/** @typedef {import("./tracks.js").AnyLane} AnyLane */

/** A lane is idle if it has few tasks in sight, and they fill less than this share of the range. */
const IDLE_SHARE = 0.001;
const FEW_TASKS = 10;

let hidesIdle = false;

/** @param {AnyLane} lane @param {boolean} isFolded */
export function setFolded(lane, isFolded) {
  lane.isFolded = isFolded;
  if ("rows" in lane) lane.shown = isFolded ? Math.min(lane.rows.length, 1) : lane.rows.length;
}

/** @param {AnyLane} lane */
export function toggleLane(lane) {
  setFolded(lane, !lane.isFolded && !("rows" in lane && lane.shown < lane.rows.length));
  layOut(lane);
}

/** The selection's lane if that is on the screen, or else the first that is. */
export function currentLane() {
  const inSight = lanesInSight();
  return inSight.find((lane) => lane === lanes[items.track[state.selected]]) ?? inSight.at(0);
}

export function toggleAll() {
  const [anchor, folds] = [currentLane(), byId("fold").ariaPressed !== "true"];
  for (const lane of allLanes) setFolded(lane, folds);
  byId("fold").ariaPressed = String(folds);
  layOut(anchor);
}

/** @param {Lane} lane */
function isIdle({ rows }) {
  let [count, time] = [0, 0];
  for (const row of rows.filter(Boolean)) {
    const first = firstWhere(0, row.length, (index) => items.end[row[index]] >= state.from);
    for (const item of row.slice(first, first + FEW_TASKS).filter((item) => items.start[item] <= state.to)) {
      count += 1;
      time += lengthOf(item);
    }
    if (count >= FEW_TASKS) return false;
  }
  return time < (state.to - state.from) * IDLE_SHARE;
}

/** The selection and the ends of its arrows always stay. */
function updateHidden() {
  const ends = [...state.arrows.sent, ...state.arrows.received].flatMap(({ from, to }) => [from, to]);
  const needed = new Set([state.selected, ...ends].filter((item) => item !== NO_ITEM).map((item) => items.track[item]));
  const hides = lanes.map((lane) => hidesIdle && !needed.has(lane.index) && isIdle(lane));
  const count = hides.filter(Boolean).length;
  byId("idle").textContent = hidesIdle ? `${formatCount(count)} hidden` : "Hide idle";
  if (lanes.every((lane) => lane.isHidden === hides[lane.index])) return;
  const anchor = [currentLane(), ...lanesInSight()].find((lane) => lane && !("rows" in lane && hides[lane.index]));
  for (const lane of lanes) lane.isHidden = hides[lane.index];
  layOut(anchor);
  if (!anchor) byId("timeline").scrollTop = 0;
}

export function toggleIdle() {
  hidesIdle = !hidesIdle;
  byId("idle").ariaPressed = String(hidesIdle);
  updateHidden();
}

export function startFolding() {
  byId("fold").addEventListener("click", toggleAll);
  byId("idle").addEventListener("click", toggleIdle);
  whenChanged("range", () => hidesIdle && updateHidden());
  whenChanged("selection", () => hidesIdle && updateHidden());
}
