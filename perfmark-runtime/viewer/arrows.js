// The arrows of the selected task.
import { state } from "./state.js";
import { colours } from "./theme.js";
import { SIZE, topOf } from "./tracks.js";

/** More would hide what they point at. */
const MOST_ARROWS = 200;

/** A link of the selection, and its other end. @typedef {{arrow: import("./relations.js").Arrow, end: "from" | "to"}} Way */

/** What was last drawn. @type {{path: Path2D, way: Way}[]} */
let drawnArrows = [];

/** @param {CanvasRenderingContext2D} pen @param {(time: number) => number} xOf @param {number} width */
export function drawArrows(pen, xOf, width) {
  const inSight = (/** @type {{sent: number, received: number}} */ arrow) =>
    arrow.sent <= state.to && arrow.received >= state.from;
  /** @param {typeof state.arrows.sent} arrows @param {Way["end"]} end @returns {Way[]} */
  const waysTo = (arrows, end) =>
    arrows
      .filter(inSight)
      .slice(0, MOST_ARROWS)
      .map((arrow) => ({ arrow, end }));
  const ways = [...waysTo(state.arrows.received, "from"), ...waysTo(state.arrows.sent, "to")];
  const areMany = ways.length > 10;
  Object.assign(pen, { strokeStyle: colours.accent, fillStyle: colours.accent, lineWidth: areMany ? 1 : 1.75 });
  pen.globalAlpha = areMany ? 0.45 : 1;
  drawnArrows = ways.map((way) => {
    const { from, sent, to, received } = way.arrow;
    const [x0, x1] = [sent, received].map((time) => Math.max(-width, Math.min(xOf(time), 2 * width)));
    const [y0, y1] = [from, to].map((item) => topOf(item) + SIZE.row / 2);
    const [path, bend] = [new Path2D(), Math.max(Math.min((x1 - x0) / 2, 120), 24)];
    path.moveTo(x0, y0);
    path.bezierCurveTo(x0 + bend, y0, x1 - bend, y1, x1 - 4, y1);
    pen.stroke(path);
    pen.fill(new Path2D(`M${x1} ${y1}l-8 -4v8zM${x0 - 2.5} ${y0}a2.5 2.5 0 1 0 0 -0.01z`));
    return { path, way };
  });
  pen.globalAlpha = 1;
}

/** The arrow at a point. @param {CanvasRenderingContext2D} pen @param {number} x in the plot @param {number} y in the lanes */
export function arrowAt(pen, x, y) {
  pen.save();
  pen.resetTransform();
  pen.lineWidth = 7;
  const found = drawnArrows.find(({ path }) => pen.isPointInStroke(path, x, y));
  pen.restore();
  return found?.way;
}
