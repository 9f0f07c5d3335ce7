// Going to an item, a lane or the other end of a link.
import { NO_ITEM, items } from "./data.js";
import { byId } from "./dom.js";
import { currentLane, setFolded } from "./folding.js";
import { select, showRange, state } from "./state.js";
import { SIZE, allLanes, distanceTo, firstWhere, lanes, layOut, nearestIn, topOf } from "./tracks.js";

/** @param {number} from @param {number} to */
export function zoomAround(from, to) {
  const margin = Math.max((to - from) * 0.2, 100);
  showRange(from - margin, to + margin);
}

/** Whether a row with this top is wholly on the screen. @param {number} top */
function isOnScreen(top) {
  const { scrollTop, clientHeight } = byId("timeline");
  return top >= scrollTop + SIZE.ruler && top + SIZE.row <= scrollTop + clientHeight;
}

/** Selects an item and brings it into sight, with no more movement than that takes. @param {number} item */
export function reveal(item) {
  if (item === NO_ITEM) return;
  const [lane, timeline, length] = [lanes[items.track[item]], byId("timeline"), state.to - state.from];
  select(item);
  if (items.end[item] < state.from || items.start[item] > state.to) {
    showRange(items.start[item] - length / 3, items.start[item] + (2 * length) / 3);
  }
  if (items.depth[item] >= lane.shown) {
    setFolded(lane, false);
    layOut();
  }
  if (!isOnScreen(topOf(item))) timeline.scrollTop = topOf(item) - timeline.clientHeight / 2;
}

/** @param {number} item */
export function jumpTo(item) {
  if (item === NO_ITEM) return;
  zoomAround(items.start[item], items.end[item]);
  reveal(item);
}

/** @param {import("./relations.js").Arrow} arrow @param {"from" | "to"} end */
export function follow(arrow, end) {
  state.followed = arrow;
  reveal(arrow[end]);
}

/** Of several links, it takes the one that it came by. @param {"from" | "to"} end */
export function followLink(end) {
  const arrows = end === "to" ? state.arrows.sent : state.arrows.received;
  const arrow = arrows.find((arrow) => arrow === state.followed) ?? arrows[0];
  if (arrow) follow(arrow, end);
}

/** The middle of what is in sight of the selection, or of the range. */
function timeOfInterest() {
  const item = state.selected;
  const [from, to] = [Math.max(items.start[item], state.from), Math.min(items.end[item], state.to)];
  return from <= to ? (from + to) / 2 : (state.from + state.to) / 2;
}

/** Scrolls a lane to the top, and selects in it if it has anything in the range. @param {import("./tracks.js").AnyLane} lane */
export function goToLane(lane) {
  const nearest = "rows" in lane ? nearestIn(lane.rows[0], timeOfInterest()) : NO_ITEM;
  const isInRange = nearest !== NO_ITEM && items.end[nearest] >= state.from && items.start[nearest] <= state.to;
  select(isInRange ? nearest : NO_ITEM);
  lane.isHidden = false;
  layOut();
  const [timeline, extent] = [byId("timeline"), byId("extent")];
  extent.style.height = `${Math.max(extent.offsetHeight, lane.top - SIZE.ruler + timeline.clientHeight)}px`;
  timeline.scrollTop = lane.top - SIZE.ruler;
}

/** @param {number} step */
export function goToNextLane(step) {
  const [shown, current] = [allLanes.filter((lane) => !lane.isHidden), currentLane()];
  const next = current && shown[shown.indexOf(current) + step];
  if (next) goToLane(next);
}

/** The rows that are not folded away, from the top down. */
const shownRows = () => lanes.flatMap((lane) => (lane.isHidden ? [] : lane.rows.slice(0, lane.shown).filter(Boolean)));

/** Of those on the screen, the first that is in the range, or else the one that is nearest to it. */
function firstItemInSight() {
  const rows = shownRows().filter((row) => isOnScreen(topOf(row[0])));
  const middle = (state.from + state.to) / 2;
  const distance = (/** @type {number} */ item) => Math.max(distanceTo(item, middle), (state.to - state.from) / 2);
  return rows.map((row) => nearestIn(row, middle)).sort((a, b) => distance(a) - distance(b))[0] ?? NO_ITEM;
}

/** Whoever has scrolled away from the selection goes on from what they see. @param {number} across @param {number} down */
export function moveSelection(across, down) {
  const item = state.selected;
  if (item === NO_ITEM || !isOnScreen(topOf(item))) return reveal(firstItemInSight());
  const lane = lanes[items.track[item]];
  const row = lane.rows[Math.min(items.depth[item], lane.shown - 1)] ?? [];
  if (across) return reveal(row[firstWhere(0, row.length, (index) => row[index] >= item) + across] ?? NO_ITEM);
  const rows = shownRows();
  reveal(nearestIn(rows[rows.indexOf(row) + down], timeOfInterest()));
}
