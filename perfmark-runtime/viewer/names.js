// Drawing the column of the lanes' names.
import { formatCount } from "./format.js";
import { search } from "./search.js";
import { BOLD, REGULAR, lettersOf } from "./text.js";
import { colours } from "./theme.js";
import { SIZE, allLanes } from "./tracks.js";

/** For each name, how many of its letters it shares with the start of the most similar other one. */
const sharedLetters = (() => {
  const names = [...new Set(allLanes.map(({ name }) => name))].sort();
  const letters = names.map((name) => [...lettersOf(name)]);
  const shared = (/** @type {string[]} */ own, /** @type {string[]} */ other = []) =>
    [...own, ""].findIndex((letter, at) => letter !== other[at]);
  const most = (/** @type {number} */ at) =>
    Math.max(...[-1, 1].map((step) => shared(letters[at], letters[at + step])));
  return new Map(names.map((name, at) => [name, most(at)]));
})();

/** If its start would read like another name, it begins just before the difference. @param {string} name @param {number} room */
function fittedName(name, room) {
  const [start, shared] = [BOLD.cut(name, room), sharedLetters.get(name) ?? 0];
  if (start === name || [...lettersOf(start)].length > shared + 3 || shared < 5) return start;
  return BOLD.cut(`…${[...lettersOf(name)].slice(shared - 4).join("")}`, room);
}

/** @param {import("./draw.js").Picture} picture @param {import("./tracks.js").AnyLane} lane */
function drawName({ pen, width, top }, lane) {
  const write = (/** @type {string} */ text, /** @type {number} */ x, /** @type {number} */ y, style = {}) =>
    Object.assign(pen, { fillStyle: colours.muted, font: REGULAR.font }, style).fillText(text, x, y);
  const y = Math.min(Math.max(lane.top, top + SIZE.ruler), lane.top + Math.max(lane.height - SIZE.counter, 0)) + 13;
  const hiddenRows = "rows" in lane ? lane.rows.length - lane.shown : 0;
  const fold = hiddenRows > 0 ? `▸ ${formatCount(hiddenRows)}` : "";
  const foldWidth = REGULAR.widthOf(fold) + 8;
  write(fold, 2 - foldWidth, y);

  // A folded lane has one line for both.
  const [left, room] = [SIZE.indent - SIZE.names, SIZE.names - SIZE.indent - foldWidth];
  const beside = lane.isFolded && "rows" in lane && lane.threadId ? ` ${lane.threadId.replace("tid ", "")}` : "";
  const name = fittedName(lane.name, room - REGULAR.widthOf(beside));
  write(name, left, y, { fillStyle: search.lanes.has(lane) ? colours.accent : colours.text, font: BOLD.font });
  if (lane.isFolded) write(beside, left + BOLD.widthOf(name), y);
  else write(REGULAR.cut(lane.detail, SIZE.names - SIZE.indent - 4), left, y + 15);
  pen.fillStyle = colours.line;
  pen.fillRect(-SIZE.names, lane.top + lane.height - 1, width + SIZE.names, 1);
}

/** @param {import("./draw.js").Picture} picture @param {import("./tracks.js").AnyLane[]} inSight */
export function drawNames(picture, inSight) {
  picture.pen.fillStyle = colours.panel;
  picture.pen.fillRect(-SIZE.names, picture.top, SIZE.names, picture.bottom - picture.top);
  for (const lane of inSight) drawName(picture, lane);
  picture.pen.font = REGULAR.font;
}
