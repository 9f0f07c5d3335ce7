// The strip above the timeline: how busy the threads were over the whole trace, and what is in sight.
import { FLAG, items } from "./data.js";
import { canvasById, drag, fittedContext } from "./dom.js";
import { formatTime } from "./format.js";
import { bounds, showRange, state, zoom } from "./state.js";
import { FONT } from "./text.js";
import { colours } from "./theme.js";
import { SIZE, plotWidth } from "./tracks.js";

const BUCKETS = 1024;
/** The handles beside the frame's edges, in pixels. */
const HANDLE = 6;

/** How many slices are open in each bucket, on average, as a share of the most. */
const load = (() => {
  const [sums, scale] = [new Float64Array(BUCKETS + 2), BUCKETS / (bounds.to - bounds.from)];
  // Each slice adds a step at its start and takes it away at its end; summing gives the height.
  const step = (/** @type {number} */ time, /** @type {number} */ sign) => {
    const at = Math.max((time - bounds.from) * scale, 0);
    sums[Math.floor(at)] += sign * (1 - (at % 1));
    sums[Math.floor(at) + 1] += sign * (at % 1);
  };
  for (let item = 0; item < items.count; item++) {
    if (items.flags[item] & FLAG.wholeFuture) continue;
    step(items.start[item], 1);
    step(items.end[item], -1);
  }
  let sum = 0;
  const heights = sums.subarray(0, BUCKETS).map((change) => (sum += change));
  const most = Math.max(...heights) || 1;
  return heights.map((height) => height / most);
})();

/** @param {number} time */
const overviewX = (time) => SIZE.names + ((time - bounds.from) / (bounds.to - bounds.from)) * plotWidth();

/** @param {MouseEvent} event */
const overviewTime = (event) => bounds.from + ((event.offsetX - SIZE.names) / plotWidth()) * (bounds.to - bounds.from);

export function drawOverview() {
  const canvas = canvasById("overview");
  const [pen, width, height] = [fittedContext(canvas), plotWidth(), canvas.clientHeight - 1];
  const [left, right] = [state.from, state.to].map(overviewX);
  pen.fillStyle = colours.panel;
  pen.fillRect(0, 0, canvas.clientWidth, height);
  pen.fillStyle = colours.page;
  pen.fillRect(left, 0, right - left, height);
  pen.fillStyle = colours.line;
  pen.fillRect(0, height, canvas.clientWidth, 1);

  pen.beginPath();
  pen.moveTo(SIZE.names, height);
  load.forEach((share, bucket) =>
    pen.lineTo(SIZE.names + ((bucket + 0.5) / BUCKETS) * width, height - share * (height - 5)),
  );
  pen.lineTo(SIZE.names + width, height);
  Object.assign(pen, { fillStyle: colours.muted, globalAlpha: 0.4 });
  pen.fill();
  Object.assign(pen, { globalAlpha: 1, font: FONT, textBaseline: "middle" });
  pen.fillText(`${formatTime(Math.min(state.to - state.from, bounds.last - bounds.first))} in sight`, 12, height / 2);
  Object.assign(pen, { strokeStyle: colours.accent, fillStyle: colours.accent, lineWidth: 1.5 });
  pen.strokeRect(left, 1, Math.max(right - left, 1), height - 2);
  for (const x of [left - 4, right]) pen.fillRect(x, height / 2 - 8, 4, 16);
  const [from, to] = [state.stretch?.from ?? NaN, state.stretch?.to ?? NaN].map(overviewX);
  pen.fillRect(from, height - 4, Math.max(to - from, 2), 4);
}

/** Which part of the frame is under the pointer. @param {MouseEvent} event */
function partOfFrame({ offsetX: x }) {
  const [left, right] = [state.from, state.to].map(overviewX);
  const inward = Math.min(HANDLE, (right - left) / 4);
  if (x >= left - HANDLE && x <= left + inward) return "from";
  if (x >= right - inward && x <= right + HANDLE) return "to";
  return x > left && x < right && state.to - state.from < (bounds.to - bounds.from) * 0.9 ? "inside" : "outside";
}

/** Dragging moves an edge or the whole frame, or else draws a new one. A click centres it. @param {PointerEvent} down */
function dragInOverview(down) {
  const [grabbed, part, { from, to }] = [overviewTime(down), partOfFrame(down), state];
  const between = (/** @type {number} */ a, /** @type {number} */ b) =>
    showRange(Math.max(Math.min(a, b), bounds.from), Math.min(Math.max(a, b), bounds.to));
  const move = (/** @type {PointerEvent} */ event) => {
    const [time, moved] = [overviewTime(event), overviewTime(event) - grabbed];
    if (part === "from") between(from + moved, to);
    else if (part === "to") between(from, to + moved);
    else if (part === "inside") showRange(from + moved, to + moved);
    else if (Math.abs(event.clientX - down.clientX) > 2) between(time, grabbed);
    else showRange(time - (to - from) / 2, time + (to - from) / 2);
  };
  drag(down, move, move);
}

/** A frame that has become narrower than a pixel is no longer under the pointer. @param {WheelEvent} event */
function zoomByWheel(event) {
  event.preventDefault();
  const time = overviewTime(event);
  const around = time >= state.from && time <= state.to ? time : (state.from + state.to) / 2;
  zoom(Math.exp(Math.max(-120, Math.min(event.deltaY, 120)) / 240), around);
}

export function startOverview() {
  const canvas = canvasById("overview");
  const cursors = { from: "ew-resize", to: "ew-resize", inside: "grab", outside: "crosshair" };
  canvas.addEventListener("pointerdown", dragInOverview);
  canvas.addEventListener(
    "pointermove",
    (event) => event.buttons || (canvas.style.cursor = cursors[partOfFrame(event)]),
  );
  canvas.addEventListener("wheel", zoomByWheel, { passive: false });
}
