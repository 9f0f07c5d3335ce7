// One picture of the timeline.
import { drawArrows } from "./arrows.js";
import { NO_ITEM, STATE, items, taskOf } from "./data.js";
import { byId, canvasById, fittedContext } from "./dom.js";
import { formatCount, formatMoment } from "./format.js";
import { Strips, drawCaptions, drawRemarkable, eachInSight, isRemarkable } from "./rows.js";
import { search } from "./search.js";
import { state } from "./state.js";
import { FONT, colours } from "./theme.js";
import { SIZE, counterLanes, firstWhere, lanes, plotWidth, rowsWhere } from "./tracks.js";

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
  drawLosses(picture);
  for (const lane of inSight(lanes, picture)) drawStretches(picture, lane);
  drawItems(picture);
  for (const lane of inSight(counterLanes, picture)) drawCounter(picture, lane);
  drawArrows(pen, xOf, width);
  drawNames(picture);
  drawRuler(picture, ticks);
}

/** @template {{top: number, height: number}} Lane @param {Lane[]} all @param {Picture} picture */
const inSight = (all, { top, bottom }) => all.filter((lane) => lane.top < bottom && lane.top + lane.height > top);

/** @param {Picture} picture */
function drawLosses(picture) {
  const { pen, width, xOf } = picture;
  for (const lane of inSight(lanes, picture)) {
    for (const gap of lane.gaps.filter((gap) => gap.until > state.from && gap.from < state.to)) {
      const [left, right] = [Math.max(xOf(gap.from), 0), Math.min(xOf(gap.until), width)];
      Object.assign(pen, { fillStyle: colours.warning, globalAlpha: 0.14 });
      pen.fillRect(left, lane.top, right - left, lane.height);
      pen.globalAlpha = 1;
      if (right - left > 90) pen.fillText("overwritten", left + 6, lane.top + lane.height - SIZE.padding - SIZE.row / 2);
    }
  }
}

/** A thin bar above a thread's tasks: grey while it slept, and red while it had no CPU. @param {Picture} picture @param {typeof lanes[number]} lane */
function drawStretches({ pen, width, xOf }, { stretches, top }) {
  let index = firstWhere(0, stretches.length, (at) => stretches[at].until >= state.from);
  for (; index < stretches.length && stretches[index].from <= state.to; index++) {
    const { from, until, state: threadState } = stretches[index];
    const [left, right] = [Math.max(xOf(from), 0), Math.min(xOf(until), width)];
    pen.fillStyle = threadState === STATE.preempted ? colours.danger : colours.muted;
    pen.fillRect(left, top + 1, right - left, SIZE.padding - 2);
  }
}

/** @param {Picture} picture */
function drawItems(picture) {
  const { pen, width } = picture;
  const rows = inSight(lanes, picture).flatMap((lane) => {
    const depthAt = (/** @type {number} */ y) =>
      Math.min(Math.max((y - lane.top - SIZE.padding) / SIZE.row, 0), lane.shown);
    const [first, track] = [Math.floor(depthAt(picture.top)), lanes.indexOf(lane)];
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
    drawCaptions(pen, all, width, top);
    pen.globalAlpha = 1;
    drawCaptions(pen, search.rows?.[track][depth], width, top);
    Object.assign(pen, { strokeStyle: colours.text, lineWidth: 2 });
    eachInSight(selection.rows[track][depth], width, (item, left, right) => {
      const grown = items.end[item] === items.start[item] ? 4 : 0;
      pen.strokeRect(left - grown, top, right - left + 2 * grown, SIZE.row - 1);
    });
  });
}

/** Each pixel shows the highest value in it, so that no peak goes missing. @param {Picture} picture @param {typeof counterLanes[number]} lane */
function drawCounter({ pen, width, xOf }, { points, low, high, top, height }) {
  const yOf = (/** @type {number} */ value) => top + height - 4 - ((value - low) / (high - low || 1)) * (height - 9);
  const shape = new Path2D();
  let index = firstWhere(0, points.length, (at) => points[at].time >= state.from);
  shape.moveTo(0, yOf(0));
  for (let x = 0; x < width; x++) {
    let peak = points[index - 1]?.value ?? 0;
    for (; index < points.length && xOf(points[index].time) < x + 1; index++)
      peak = Math.max(peak, points[index].value);
    shape.lineTo(x, yOf(peak));
    shape.lineTo(x + 1, yOf(peak));
  }
  shape.lineTo(width, yOf(0));
  Object.assign(pen, { fillStyle: colours.accent, globalAlpha: 0.45 });
  pen.fill(shape);
  pen.globalAlpha = 1;
}

/** @param {Picture} picture */
function drawNames(picture) {
  const { pen, width, top, bottom } = picture;
  pen.fillStyle = colours.panel;
  pen.fillRect(-SIZE.names, top, SIZE.names, bottom - top);
  const described = [
    ...inSight(lanes, picture).map((lane) => {
      const hidden = lane.rows.length - lane.shown;
      return { ...lane, detail: hidden > 0 ? `${lane.detail} · ▸ ${formatCount(hidden)} more` : lane.detail };
    }),
    ...inSight(counterLanes, picture).map((lane) => ({
      ...lane,
      detail: `${formatCount(lane.low)} to ${formatCount(lane.high)}`,
    })),
  ];
  for (const lane of described) {
    const y = Math.min(Math.max(lane.top, top + SIZE.ruler), lane.top + lane.height - SIZE.counter);
    const fitted = (/** @type {string} */ text) =>
      text.length > 26 ? `${text.slice(0, 12)}…${text.slice(-13)}` : text;
    Object.assign(pen, { fillStyle: colours.text, font: `600 ${FONT}` });
    pen.fillText(fitted(lane.name), 12 - SIZE.names, y + 13, SIZE.names - 18);
    Object.assign(pen, { fillStyle: colours.muted, font: FONT });
    pen.fillText(fitted(lane.detail), 12 - SIZE.names, y + 28, SIZE.names - 18);
    pen.fillStyle = colours.line;
    pen.fillRect(-SIZE.names, lane.top + lane.height - 1, width + SIZE.names, 1);
  }
}

/** @param {number} width */
function ticksInSight(width) {
  const least = Math.max(((state.to - state.from) / width) * 115, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
  const first = Math.max(Math.ceil(state.from / step), 0);
  const times = Array.from(
    { length: Math.max(Math.floor(state.to / step) - first + 1, 0) },
    (_, index) => (first + index) * step,
  );
  return times.map((time) => ({ time, text: formatMoment(time, step) }));
}

/** @param {Picture} picture @param {ReturnType<typeof ticksInSight>} ticks */
function drawRuler({ pen, width, top, xOf }, ticks) {
  pen.fillStyle = colours.panel;
  pen.fillRect(-SIZE.names, top, width + SIZE.names, SIZE.ruler);
  pen.fillStyle = colours.line;
  pen.fillRect(-SIZE.names, top + SIZE.ruler - 1, width + SIZE.names, 1);
  for (const { time } of ticks) pen.fillRect(Math.round(xOf(time)), top + 5, 1, SIZE.ruler - 5);
  pen.fillStyle = colours.muted;
  for (const { time, text } of ticks) pen.fillText(text, xOf(time) + 5, top + SIZE.ruler / 2);
}
