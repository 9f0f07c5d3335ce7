// Drawing one row of items. The work grows with the pixels, not with the items.
import { FLAG, PANICKED, items, labelOf, lengthOf, messageOf, remarksOf, tagsText } from "./data.js";
import { contextOf, element } from "./dom.js";
import { formatTime } from "./format.js";
import { state } from "./state.js";
import { REGULAR } from "./text.js";
import { colours, palette } from "./theme.js";
import { SIZE, firstWhere } from "./tracks.js";

/**
 * Visits the items in sight, with their edges in pixels, but only one of those that share a pixel.
 * @param {number[] | undefined} row @param {number} width @param {(item: number, left: number, right: number) => void} visit
 * @param {{from: number, to: number}} range
 */
export function eachInSight(row, width, visit, { from, to } = state) {
  const scale = width / (to - from);
  if (!row) return;
  let reached = from;
  const reaches = (/** @type {number} */ index) => items.end[row[index]] >= reached;
  for (let index = firstWhere(0, row.length, reaches); index < row.length && items.start[row[index]] <= to;) {
    const item = row[index++];
    const left = Math.max(Math.floor((items.start[item] - from) * scale), -1);
    const right = Math.min(Math.max(Math.floor((items.end[item] - from) * scale), left + 1), width + 1);
    visit(item, left, right);
    reached = from + right / scale;
    if (index < row.length && !reaches(index)) index = firstWhere(index, row.length, reaches);
  }
}

/** Rows as lines of single pixels, which are stretched onto the timeline. That is far quicker than a rectangle for each item. */
export class Strips {
  /** @param {number} width in the screen's pixels @param {number} count */
  constructor(width, count) {
    this.image = new ImageData(width, Math.max(count, 1));
    this.pixels = new Uint32Array(this.image.data.buffer);
  }

  /** @param {number} line @param {number[] | undefined} row @param {boolean} faded @param {{from: number, to: number}} [range] */
  fill(line, row, faded, range) {
    const width = this.image.width;
    const strip = this.pixels.subarray(line * width, (line + 1) * width);
    const paint = (/** @type {number} */ item, /** @type {number} */ left, /** @type {number} */ right) => {
      const gap = right - left > 3 ? 1 : 0;
      strip.fill(palette.pixels[items.label[item]] & (faded ? 0x38ffffff : -1), Math.max(left, 0), right - gap);
    };
    eachInSight(row, width, paint, range);
  }

  toCanvas() {
    const canvas = element("canvas", { width: this.image.width, height: this.image.height });
    contextOf(canvas).putImageData(this.image, 0, 0);
    return canvas;
  }
}

/** A caption needs at least so many pixels. */
const LEAST_ROOM = 26;

/** With its time and tags, as far as they fit. @param {number} item @param {number} room */
function fittedCaption(item, room) {
  const message = messageOf(item);
  if (message !== undefined) return REGULAR.cut(`${labelOf(item).name}  ${message}`, room);
  let text = [labelOf(item).name, ...remarksOf(item).map((remark) => `[${remark}]`)].join(" ");
  if (room < 2 * LEAST_ROOM) return REGULAR.cut(text, room);
  const withTime = items.flags[item] & FLAG.instant ? text : `${text}  ${formatTime(lengthOf(item))}`;
  const left = room - REGULAR.widthOf(withTime);
  if (left > 0) text = left > 2 * LEAST_ROOM ? `${withTime}  ${tagsText(item)}`.trimEnd() : withTime;
  return REGULAR.cut(text, room);
}

/**
 * Names, tags and times, where there is room. An instant's stands after it.
 * @param {CanvasRenderingContext2D} pen @param {number[] | undefined} row @param {number} width @param {number} top
 * @param {(item: number) => string} colourOf
 */
export function drawCaptions(pen, row, width, top, colourOf) {
  const draw = (/** @type {number} */ item, /** @type {number} */ left, /** @type {number} */ right) => {
    if (right - left - 7 < LEAST_ROOM) return;
    pen.fillStyle = colourOf(item);
    pen.fillText(fittedCaption(item, right - left - 7), left + 4, top + SIZE.row / 2);
  };
  /** @type {{item: number, left: number} | undefined} */
  let instant;
  eachInSight(row, width, (item, left, right) => {
    if (instant) draw(instant.item, instant.left, left - 4);
    instant = items.flags[item] & FLAG.instant ? { item, left: left + 4 } : undefined;
    if (!instant) draw(item, left, right);
  });
  if (instant) draw(instant.item, instant.left, width);
}

/** @param {number} item */
export const isRemarkable = (item) =>
  (items.flags[item] & (FLAG.outcome | FLAG.lostStart | FLAG.lostTags | FLAG.instant)) !== 0;

/** Instants, and what is lost, unfinished, cancelled or panicked. @param {CanvasRenderingContext2D} pen @param {number[] | undefined} row @param {number} width @param {number} top */
export function drawRemarkable(pen, row, width, top) {
  let drawnUntil = -Infinity;
  eachInSight(row, width, (item, left, right) => {
    const panicked = (items.flags[item] & FLAG.outcome) === PANICKED;
    if (right < drawnUntil + 3 && !panicked) return;
    drawnUntil = right;
    if (items.flags[item] & FLAG.instant) {
      pen.fillStyle = colours.muted;
      pen.beginPath();
      for (const [x, y] of [
        [0, 3],
        [4, 8.5],
        [0, 14],
        [-4, 8.5],
      ])
        pen.lineTo(left + x + 0.5, top + y);
      pen.fill();
    } else {
      pen.fillStyle = panicked ? colours.danger : colours.warning;
      pen.fillRect(left, top + SIZE.row - 3.5, Math.max(right - left - 1, 2), 2.5);
      pen.fillRect(items.flags[item] & FLAG.outcome ? Math.max(right - 3, left) : left, top, 2, SIZE.row - 1);
    }
  });
}
