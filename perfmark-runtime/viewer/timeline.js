// Mouse, trackpad and keys on the timeline.
import { arrowAt } from "./arrows.js";
import { FLAG, NO_ITEM, items, labelOf, remarksOf, tagsText } from "./data.js";
import { byId, canvasById, contextOf, drag } from "./dom.js";
import { drawTimeline } from "./draw.js";
import { formatCount, formatTime } from "./format.js";
import { drawOverview } from "./overview.js";
import { clearSearch } from "./search.js";
import { announce, bounds, pan, select, showRange, state, whenChanged, zoom } from "./state.js";
import {
  SIZE,
  counterLanes,
  distanceTo,
  firstWhere,
  jumpTo,
  lanes,
  layOut,
  nearestIn,
  plotWidth,
  reveal,
  timeAt,
  toggleLane,
  zoomTo,
} from "./tracks.js";

/** Where the pointer is, while it is over the plot. @type {number | undefined} */
let pointerX;

/** @param {MouseEvent} event */
function under({ offsetX: x, offsetY }) {
  const y = offsetY < SIZE.ruler ? -1 : offsetY + byId("timeline").scrollTop;
  const holds = (/** @type {{top: number, height: number}} */ lane) => y >= lane.top && y < lane.top + lane.height;
  const [lane, time] = [lanes.find(holds), timeAt(x)];
  const depth = lane ? Math.floor((y - lane.top - SIZE.padding) / SIZE.row) : -1;
  const nearest = lane && depth < lane.shown && x >= SIZE.names ? nearestIn(lane.rows[depth], time) : NO_ITEM;
  return {
    name: x < SIZE.names ? lane : undefined,
    counter: counterLanes.find(holds),
    item: nearest !== NO_ITEM && distanceTo(nearest, time) <= timeAt(x + 4) - time ? nearest : NO_ITEM,
    arrow: x < SIZE.names ? NO_ITEM : arrowAt(contextOf(canvasById("tracks")), x - SIZE.names, y),
  };
}

/** @param {MouseEvent} event */
function tooltipText(event) {
  const { name, counter, item, arrow } = under(event);
  if (name) return `${name.name}\n${name.detail}`;
  if (arrow !== NO_ITEM) return `Follow the link to ${labelOf(arrow).name}`;
  if (counter) {
    const time = timeAt(event.offsetX);
    const point = counter.points[firstWhere(0, counter.points.length, (at) => counter.points[at].time > time) - 1];
    return point ? `${counter.name} = ${formatCount(point.value)}` : "";
  }
  if (item === NO_ITEM) return "";
  const took = items.flags[item] & FLAG.instant ? "" : formatTime(items.end[item] - items.start[item]);
  return `${[labelOf(item).name, took, ...remarksOf(item)].join("  ")}\n${tagsText(item)}`.trimEnd();
}

/** @param {PointerEvent} event */
function hover(event) {
  const [tooltip, text] = [byId("tooltip"), event.buttons ? "" : tooltipText(event)];
  pointerX = event.offsetX >= SIZE.names ? event.offsetX : undefined;
  Object.assign(tooltip, { hidden: text === "", textContent: text });
  tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 4)}px`;
  tooltip.style.top = `${event.clientY + 16}px`;
  byId("tracks").style.cursor = text === "" ? "" : "pointer";
}

/** @param {PointerEvent} down */
function press(down) {
  if (down.button !== 0) return;
  const [timeline, { name, item, arrow }] = [byId("timeline"), under(down)];
  let [last, moved] = [down, false];
  const move = (/** @type {PointerEvent} */ event) => {
    moved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 3;
    if (!moved) return;
    pan((last.clientX - event.clientX) / plotWidth());
    timeline.scrollTop += last.clientY - event.clientY;
    last = event;
  };
  drag(down, move, () => {
    if (moved) return;
    if (name) toggleLane(name);
    else if (arrow !== NO_ITEM && item !== state.selected) reveal(arrow);
    else select(item);
  });
}

/** A pinch comes as a wheel with Ctrl. An upright wheel is left to scroll. @param {WheelEvent} event */
function wheel(event) {
  const across = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
  if (event.ctrlKey || event.metaKey)
    zoom(Math.exp(Math.max(-40, Math.min(event.deltaY, 40)) / 100), timeAt(event.offsetX));
  else if (event.shiftKey || Math.abs(across) > Math.abs(event.deltaY)) pan(across / plotWidth());
  else return;
  event.preventDefault();
}

/** @param {number} across @param {number} down */
function moveSelection(across, down) {
  const item = state.selected;
  if (item === NO_ITEM) return reveal(nearestIn(lanes.find((lane) => lane.rows[0])?.rows[0], state.from));
  const row = lanes[items.track[item]].rows[items.depth[item]];
  if (across) return reveal(row[firstWhere(0, row.length, (index) => row[index] >= item) + across] ?? NO_ITEM);
  const rows = lanes.flatMap((lane) => lane.rows);
  const middle = (Math.max(items.start[item], state.from) + Math.min(items.end[item], state.to)) / 2;
  reveal(nearestIn(rows[rows.indexOf(row) + down], middle));
}

const zoomCentre = () => (pointerX === undefined ? (state.from + state.to) / 2 : timeAt(pointerX));

/** By `code`, so that the four stay together on any keyboard. @type {Record<string, () => void>} */
const PLACED_KEYS = {
  KeyW: () => zoom(0.75, zoomCentre()),
  KeyS: () => zoom(1 / 0.75, zoomCentre()),
  KeyA: () => pan(-0.1),
  KeyD: () => pan(0.1),
};

/** @type {Record<string, () => void>} */
const NAMED_KEYS = {
  f: () => jumpTo(state.selected),
  0: () => showRange(bounds.from, bounds.to),
  "[": () => reveal(state.arrows.received[0]?.from ?? NO_ITEM),
  "]": () => reveal(state.arrows.sent[0]?.to ?? NO_ITEM),
  "/": () => byId("search").focus(),
  "?": () => byId("help").togglePopover(),
  arrowleft: () => moveSelection(-1, 0),
  arrowright: () => moveSelection(1, 0),
  arrowup: () => moveSelection(0, -1),
  arrowdown: () => moveSelection(0, 1),
};

/** @param {KeyboardEvent} event */
function keyPressed(event) {
  const [key, timeline] = [event.key.toLowerCase(), byId("timeline")];
  if (key === "escape" && !byId("help").matches(":popover-open")) {
    clearSearch();
    if (event.target !== byId("search")) select(NO_ITEM);
    return timeline.focus();
  }
  const isForOthers =
    event.target === byId("search") ||
    (key.startsWith("arrow") && event.target !== timeline && event.target !== document.body);
  const action = NAMED_KEYS[key] ?? PLACED_KEYS[event.code];
  if (!action || isForOthers || ((event.ctrlKey || event.metaKey || event.altKey) && !"[]".includes(key))) return;
  event.preventDefault();
  action();
}

export function startTimeline() {
  const [timeline, canvas] = [byId("timeline"), canvasById("tracks")];
  let frame = 0;
  whenChanged("view", () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      drawTimeline();
      drawOverview();
    });
  });
  new ResizeObserver(() => announce("view")).observe(timeline);
  timeline.addEventListener("scroll", () => announce("view"));
  canvas.addEventListener("wheel", wheel, { passive: false });
  canvas.addEventListener("pointerdown", press);
  canvas.addEventListener("pointermove", hover);
  canvas.addEventListener("pointerleave", () => {
    pointerX = undefined;
    byId("tooltip").hidden = true;
  });
  canvas.addEventListener("dblclick", () => state.selected !== NO_ITEM && zoomTo(state.selected));
  document.addEventListener("keydown", keyPressed);
  layOut();
}
