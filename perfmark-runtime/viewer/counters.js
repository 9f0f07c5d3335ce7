// Drawing a counter.
import { state } from "./state.js";
import { colours } from "./theme.js";
import { firstWhere } from "./tracks.js";

/**
 * In each pixel the line goes through the lowest and the highest value, so that no peak or dip goes missing.
 * @param {import("./draw.js").Picture} picture @param {import("./tracks.js").CounterLane} lane
 */
export function drawCounter({ pen, width, xOf }, { points, low, high, top, height }) {
  const [bottom, ceiling] = [Math.min(low, 0), Math.max(high, 0)];
  const yOf = (/** @type {number} */ value) => {
    const share = (Math.min(Math.max(value || 0, bottom), ceiling) - bottom) / (ceiling - bottom || 1);
    return Math.round(top + height - 5 - share * (height - 10));
  };
  const [area, line] = [new Path2D(), new Path2D()];
  let index = firstWhere(0, points.length, (at) => points[at].time >= state.from);
  for (let x = 0; x < width; x++) {
    let [highest, lowest] = index > 0 ? Array(2).fill(yOf(points[index - 1].value)) : [Infinity, -Infinity];
    for (; index < points.length && xOf(points[index].time) < x + 1; index++) {
      const y = yOf(points[index].value);
      [highest, lowest] = [Math.min(highest, y), Math.max(lowest, y)];
    }
    if (index === 0) continue;
    area.rect(x, yOf(0), 1, yOf(points[index - 1].value) - yOf(0));
    line.rect(x, highest, 1, lowest - highest + 1);
  }
  Object.assign(pen, { fillStyle: colours.accent, globalAlpha: 0.25 });
  pen.fill(area);
  pen.globalAlpha = 1;
  pen.fill(line);
}
