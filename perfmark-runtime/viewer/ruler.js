// Drawing the ruler, and the stretch that is being measured.
import { formatMoment, formatTime } from "./format.js";
import { state } from "./state.js";
import { BOLD, REGULAR } from "./text.js";
import { colours } from "./theme.js";
import { SIZE } from "./tracks.js";

/** @param {number} width */
export function ticksInSight(width) {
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

/** @param {import("./draw.js").Picture} picture @param {ReturnType<typeof ticksInSight>} ticks */
export function drawRuler({ pen, width, top, xOf }, ticks) {
  pen.fillStyle = colours.panel;
  pen.fillRect(-SIZE.names, top, width + SIZE.names, SIZE.ruler);
  pen.fillStyle = colours.line;
  pen.fillRect(-SIZE.names, top + SIZE.ruler - 1, width + SIZE.names, 1);
  for (const { time } of ticks) pen.fillRect(Math.round(xOf(time)), top + 5, 1, SIZE.ruler - 5);
  pen.fillStyle = colours.muted;
  for (const { time, text } of ticks) pen.fillText(text, xOf(time) + 5, top + SIZE.ruler / 2);
}

/** @param {import("./draw.js").Picture} picture */
export function drawMeasure({ pen, width, top, bottom, xOf }) {
  const { stretch } = state;
  if (!stretch || stretch.to < state.from || stretch.from > state.to) return;
  const [left, right] = [Math.max(xOf(stretch.from), 0), Math.min(xOf(stretch.to), width)];
  Object.assign(pen, { fillStyle: colours.accent, globalAlpha: 0.08 });
  pen.fillRect(left, top, right - left, bottom - top);
  pen.globalAlpha = 1;
  for (const x of [stretch.from, stretch.to].map(xOf).filter((x) => x >= 0)) pen.fillRect(x, top, 1, bottom - top);
  pen.fillRect(left, top + SIZE.ruler - 3, right - left, 2);

  const text = formatTime(stretch.to - stretch.from);
  const size = BOLD.widthOf(text) + 12;
  const x = Math.min(Math.max((left + right - size) / 2, 0), width - size);
  pen.fillRect(x, top + 2, size, SIZE.ruler - 4);
  Object.assign(pen, { fillStyle: colours.page, font: BOLD.font }).fillText(text, x + 6, top + SIZE.ruler / 2);
  pen.font = REGULAR.font;
}
