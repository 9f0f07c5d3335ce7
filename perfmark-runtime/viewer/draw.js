// One picture of the timeline.
import { drawArrows } from "./arrows.js";
import { drawCounter } from "./counters.js";
import { NO_ITEM, STATE, items, taskOf, trace } from "./data.js";
import { byId, canvasById, fittedContext } from "./dom.js";
import { drawNames } from "./names.js";
import { Strips, drawCaptions, drawRemarkable, eachInSight, isRemarkable } from "./rows.js";
import { drawMeasure, drawRuler, ticksInSight } from "./ruler.js";
import { search } from "./search.js";
import { state } from "./state.js";
import { FONT } from "./text.js";
import { colours } from "./theme.js";
import { SIZE, firstWhere, lanesInSight, plotWidth, rowsWhere } from "./tracks.js";

/** @typedef {import("./tracks.js").Lane} Lane */
/** @typedef {{pen: CanvasRenderingContext2D, width: number, top: number, bottom: number, xOf: (time: number) => number}} Picture */

const remarkableRows = rowsWhere(isRemarkable);
/** The selected task, with its polls if it is a future. */
let selection = { task: NO_ITEM, rows: rowsWhere(() => false) };

export function drawTimeline() {
  const [timeline, canvas] = [byId("timeline"), canvasById("tracks")];
  canvas.style.height = `${timeline.clientHeight}px`;
  const [pen, width, top] = [fittedContext(canvas), plotWidth(), timeline.scrollTop];
  const xOf = (/** @type {number} */ time) => ((time - state.from) / (state.to - state.from)) * width;
  const picture = { pen, width, top, bottom: top + timeline.clientHeight, xOf };
  Object.assign(pen, { font: FONT, textBaseline: "middle", imageSmoothingEnabled: false, fillStyle: colours.page });
  pen.fillRect(0, 0, timeline.clientWidth, timeline.clientHeight);
  pen.translate(SIZE.names, -top);

  const ticks = ticksInSight(width);
  pen.fillStyle = colours.panel;
  for (const { time } of ticks) pen.fillRect(Math.round(xOf(time)), top, 1, timeline.clientHeight);
  const inSight = lanesInSight();
  const withRows = inSight.filter((lane) => "rows" in lane);
  for (const lane of withRows) {
    drawHoles(picture, lane, lane.gaps, "overwritten", colours.warning);
    drawHoles(picture, lane, trace.processes[lane.process].offTimes, "recording off", colours.muted);
    drawStretches(picture, lane);
    if (search.rows) drawFoldedMatches(picture, lane);
  }
  drawItems(picture, withRows);
  for (const lane of inSight) if ("points" in lane) drawCounter(picture, lane);
  drawArrows(pen, xOf, width);
  drawNames(picture, inSight);
  drawRuler(picture, ticks);
  drawMeasure(picture);
}

/**
 * Times of which a lane tells nothing.
 * @param {Picture} picture @param {Lane} lane @param {Lane["gaps"]} holes @param {string} caption @param {string} colour
 */
function drawHoles({ pen, width, xOf }, lane, holes, caption, colour) {
  for (const hole of holes.filter(({ from, until }) => until > state.from && from < state.to)) {
    const [left, right] = [Math.max(xOf(hole.from), 0), Math.min(xOf(hole.until), width)];
    Object.assign(pen, { fillStyle: colour, globalAlpha: 0.14 });
    pen.fillRect(left, lane.top, right - left, lane.height);
    pen.globalAlpha = 1;
    if (right - left > 90) pen.fillText(caption, left + 6, lane.top + lane.height - SIZE.padding - SIZE.row / 2);
  }
}

/** A thin bar above a thread's tasks: grey while it slept, and red while it had no CPU. @param {Picture} picture @param {Lane} lane */
function drawStretches({ pen, width, xOf }, { stretches, top }) {
  let index = firstWhere(0, stretches.length, (at) => stretches[at].until >= state.from);
  for (; index < stretches.length && stretches[index].from <= state.to; index++) {
    const { from, until, state: threadState } = stretches[index];
    const [left, right] = [Math.max(xOf(from), 0), Math.min(xOf(until), width)];
    pen.fillStyle = threadState === STATE.preempted ? colours.danger : colours.muted;
    pen.fillRect(left, top + 1, right - left, SIZE.padding - 2);
  }
}

/** @param {Picture} picture @param {Lane[]} inSight */
function drawItems(picture, inSight) {
  const { pen, width } = picture;
  const rows = inSight.flatMap((lane) => {
    const depthAt = (/** @type {number} */ y) =>
      Math.min(Math.max((y - lane.top - SIZE.padding) / SIZE.row, 0), lane.shown);
    const [first, track] = [Math.floor(depthAt(picture.top)), lane.index];
    return Array.from({ length: Math.ceil(depthAt(picture.bottom)) - first }, (_, index) => {
      return {
        track,
        depth: first + index,
        all: lane.rows[first + index],
        top: lane.top + SIZE.padding + (first + index) * SIZE.row,
      };
    });
  });
  const strips = new Strips(Math.ceil(width * devicePixelRatio), rows.length);
  rows.forEach(({ track, depth, all }, line) => {
    strips.fill(line, all, search.rows !== undefined);
    strips.fill(line, search.rows?.[track][depth], false);
  });
  const task = state.selected === NO_ITEM ? NO_ITEM : taskOf(state.selected);
  if (task !== selection.task) selection = { task, rows: rowsWhere((item) => taskOf(item) === task) };

  const source = strips.toCanvas();
  rows.forEach(({ track, depth, all, top }, line) => {
    pen.drawImage(source, 0, line, source.width, 1, 0, top, source.width / devicePixelRatio, SIZE.row - 1);
    pen.globalAlpha = search.rows ? 0.4 : 1;
    drawRemarkable(pen, remarkableRows[track][depth], width, top);
    pen.globalAlpha = 1;
    const matches = search.rows?.[track][depth] ?? [];
    const isMatch = (/** @type {number} */ item) =>
      matches[firstWhere(0, matches.length, (index) => matches[index] >= item)] === item;
    drawCaptions(pen, all, width, top, (item) => (!search.rows || isMatch(item) ? colours.text : colours.muted));
    Object.assign(pen, { strokeStyle: colours.text, lineWidth: 2 });
    eachInSight(selection.rows[track][depth], width, (item, left, right) => {
      const grown = items.end[item] === items.start[item] ? 4 : 0;
      pen.strokeRect(left - grown, top, right - left + 2 * grown, SIZE.row - 1);
    });
  });
}

/** Marks along a lane's lower edge, for the matches in its rows that are folded away. @param {Picture} picture @param {Lane} lane */
function drawFoldedMatches({ pen, width }, lane) {
  const isMarked = new Uint8Array(Math.ceil(width) + 1);
  search.rows?.[lane.index].slice(lane.shown).forEach((row) => {
    eachInSight(row, width, (_, left, right) => isMarked.fill(1, Math.max(left - 1, 0), right + 1));
  });
  pen.fillStyle = colours.accent;
  for (let left = isMarked.indexOf(1); left >= 0;) {
    const right = isMarked.indexOf(0, left) < 0 ? isMarked.length : isMarked.indexOf(0, left);
    pen.fillRect(left, lane.top + lane.height - SIZE.padding, right - left, SIZE.padding - 1);
    left = isMarked.indexOf(1, right);
  }
}
