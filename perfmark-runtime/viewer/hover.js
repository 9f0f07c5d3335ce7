// What is under the pointer, and the tooltip that tells of it.
import { arrowAt } from "./arrows.js";
import { FLAG, NO_ITEM, captionOf, items, labelOf, lengthOf, processText, remarksOf, tagsText } from "./data.js";
import { byId, canvasById, contextOf } from "./dom.js";
import { formatTime, formatValue } from "./format.js";
import { SIZE, distanceTo, firstWhere, lanesInSight, nearestIn, timeAt } from "./tracks.js";

/** @typedef {{clientX: number, clientY: number}} Point */

/** Where the pointer rests, while it is over the timeline. @type {Point | undefined} */
let resting;

/** @param {Point} point */
export const xInTimeline = ({ clientX }) => clientX - byId("tracks").getBoundingClientRect().left;

/** A task comes before an arrow that crosses it. @param {Point} point */
export function under(point) {
  const [x, onScreen] = [xInTimeline(point), point.clientY - byId("tracks").getBoundingClientRect().top];
  const [y, time, isRuler] = [onScreen + byId("timeline").scrollTop, timeAt(x), onScreen < SIZE.ruler];
  const lane = lanesInSight().find(({ top, height }) => !isRuler && y >= top && y < top + height);
  const depth = lane ? Math.floor((y - lane.top - SIZE.padding) / SIZE.row) : -1;
  const isPlot = x >= SIZE.names && !isRuler;
  const nearest = isPlot && lane && "rows" in lane && depth < lane.shown ? nearestIn(lane.rows[depth], time) : NO_ITEM;
  const item = nearest !== NO_ITEM && distanceTo(nearest, time) <= timeAt(x + 4) - time ? nearest : NO_ITEM;
  return {
    time,
    isRuler: isRuler && x >= SIZE.names,
    name: x < SIZE.names ? lane : undefined,
    counter: lane && "points" in lane ? lane : undefined,
    item,
    way: isPlot && item === NO_ITEM ? arrowAt(contextOf(canvasById("tracks")), x - SIZE.names, y) : undefined,
  };
}

/** The value at the end of a pixel, and any others within it. @param {import("./tracks.js").CounterLane} counter @param {number} x */
function counterText({ name, process, points }, x) {
  const [first, end] = [x - 1, x + 1].map((x) => firstWhere(0, points.length, (at) => points[at].time > timeAt(x)));
  if (end === 0) return "";
  const values = points.slice(Math.max(first - 1, 0), end).map(({ value }) => value);
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
  const range = low < high && `${formatValue(low, 10)} to ${formatValue(high, 10)} near here`;
  return [`${name} = ${formatValue(points[end - 1].value, 10)}`, range, processText(process)]
    .filter(Boolean)
    .join("\n");
}

/** @param {Point} point */
function tooltipText(point) {
  const { name, counter, item, way } = under(point);
  if (name) return `${name.name}\n${name.detail}`;
  if (way) return `Follow the link to ${captionOf(way.arrow[way.end])}`;
  if (counter) return counterText(counter, xInTimeline(point));
  if (item === NO_ITEM) return "";
  const took = items.flags[item] & FLAG.instant ? "" : formatTime(lengthOf(item));
  return `${[labelOf(item).name, took, ...remarksOf(item)].join("  ")}\n${tagsText(item)}`.trimEnd();
}

/** Without text, it is hidden. @param {string} text @param {Point} [point] */
export function showTooltip(text, { clientX, clientY } = { clientX: 0, clientY: 0 }) {
  const tooltip = Object.assign(byId("tooltip"), { hidden: text === "", textContent: text });
  const fitsBelow = clientY + 16 + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 4), 0)}px`;
  tooltip.style.top = `${fitsBelow ? clientY + 16 : clientY - 8 - tooltip.offsetHeight}px`;
}

/** After each picture too, since the timeline may have moved under the pointer. */
export function refreshHover() {
  if (!resting) return;
  const text = tooltipText(resting);
  showTooltip(text, resting);
  byId("tracks").style.cursor = under(resting).isRuler ? "col-resize" : text && "pointer";
}

/** @param {Point | undefined} point */
export function hoverAt(point) {
  resting = point;
  if (point) refreshHover();
  else showTooltip("");
}

/** The time under the pointer, if that is over the plot. */
export const hoveredTime = () => (resting && xInTimeline(resting) >= SIZE.names ? under(resting).time : undefined);
