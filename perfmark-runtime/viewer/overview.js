// The strip above the timeline: how busy the threads were over the whole trace, and what is in sight.
import { FLAG, items } from "./data.js";
import { canvasById, drag, fittedContext } from "./dom.js";
import { formatTime } from "./format.js";
import { bounds, showRange, state } from "./state.js";
import { FONT, colours } from "./theme.js";
import { SIZE, plotWidth } from "./tracks.js";

const BUCKETS = 1024;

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

export function drawOverview() {
  const canvas = canvasById("overview");
  const [pen, width, height] = [fittedContext(canvas), plotWidth(), canvas.clientHeight - 1];
  const [left, right] = [state.from, state.to].map(
    (time) => SIZE.names + ((time - bounds.from) / (bounds.to - bounds.from)) * width,
  );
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
  Object.assign(pen, { strokeStyle: colours.accent, lineWidth: 1.5 });
  pen.strokeRect(left, 1, Math.max(right - left, 1), height - 2);
}

/** Dragging the frame moves it, dragging elsewhere draws a new one, and a click centres it. */
export function startOverview() {
  const timeOf = (/** @type {PointerEvent} */ event) =>
    bounds.from + ((event.offsetX - SIZE.names) / plotWidth()) * (bounds.to - bounds.from);
  canvasById("overview").addEventListener("pointerdown", (down) => {
    const [grabbed, { from, to }] = [timeOf(down), state];
    const moves = grabbed > from && grabbed < to && to - from < (bounds.to - bounds.from) * 0.9;
    const follow = (/** @type {PointerEvent} */ event) => {
      const time = timeOf(event);
      if (moves) showRange(from + time - grabbed, to + time - grabbed);
      else if (Math.abs(event.clientX - down.clientX) > 2) showRange(Math.min(time, grabbed), Math.max(time, grabbed));
      else showRange(time - (to - from) / 2, time + (to - from) / 2);
    };
    drag(down, follow, follow);
  });
}
