// Mouse, trackpad and fingers on the timeline.
import { byId, canvasById, drag } from "./dom.js";
import { drawTimeline } from "./draw.js";
import { toggleLane } from "./folding.js";
import { hoverAt, refreshHover, under, xInTimeline } from "./hover.js";
import { follow, jumpTo } from "./navigation.js";
import { drawOverview } from "./overview.js";
import { announce, markStretch, pan, select, state, whenChanged, zoom } from "./state.js";
import { SIZE, fitNames, layOut, plotWidth, timeAt } from "./tracks.js";

/** @param {PointerEvent} down */
function measure(down) {
  const timeOf = (/** @type {PointerEvent} */ event) => timeAt(Math.max(xInTimeline(event), SIZE.names));
  const start = timeOf(down);
  const mark = (/** @type {PointerEvent} */ event) => {
    const [from, to] = [start, timeOf(event)].map(Math.round).sort((a, b) => a - b);
    markStretch(Math.abs(event.clientX - down.clientX) > 2 ? { from, to } : undefined, event.type === "pointerup");
  };
  drag(down, mark, mark);
}

/** @param {PointerEvent} down */
function panOrClick(down) {
  const { name, item, way } = under(down);
  let [last, moved] = [down, false];
  const move = (/** @type {PointerEvent} */ event) => {
    moved ||= fingers.size > 1 || Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 3;
    if (!moved || event.pointerId !== down.pointerId) return;
    if (fingers.size < 2) {
      pan((last.clientX - event.clientX) / plotWidth());
      byId("timeline").scrollTop += last.clientY - event.clientY;
    }
    last = event;
  };
  drag(down, move, () => {
    if (moved) return;
    if (name) toggleLane(name);
    else if (way) follow(way.arrow, way.end);
    else select(item);
  });
}

/** Those on the screen, by id. @type {Map<number, PointerEvent>} */
const fingers = new Map();

/** @param {PointerEvent} down */
function press(down) {
  if (down.pointerType === "touch") fingers.set(down.pointerId, down);
  if (down.button !== 0 || fingers.size > 1) return;
  if (down.shiftKey || under(down).isRuler) measure(down);
  else panOrClick(down);
}

/** The time under the finger that stays keeps its place. @param {PointerEvent} event */
function pinch(event) {
  const before = fingers.get(event.pointerId);
  const other = [...fingers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
  if (before) fingers.set(event.pointerId, event);
  if (!before || !other) return;
  const apart = (/** @type {PointerEvent} */ { clientX, clientY }) =>
    Math.max(Math.hypot(clientX - other.clientX, clientY - other.clientY), 20);
  zoom(apart(before) / apart(event), timeAt(xInTimeline(other)));
}

/** A pinch on a trackpad comes as a wheel with Ctrl. An upright wheel is left to scroll. @param {WheelEvent} event */
function wheel(event) {
  const across = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
  if (event.ctrlKey || event.metaKey)
    zoom(Math.exp(Math.max(-40, Math.min(event.deltaY, 40)) / 100), timeAt(xInTimeline(event)));
  else if (event.shiftKey || Math.abs(across) > Math.abs(event.deltaY)) pan(across / plotWidth());
  else return;
  event.preventDefault();
}

export function startTimeline() {
  const [timeline, canvas] = [byId("timeline"), canvasById("tracks")];
  let frame = 0;
  whenChanged("view", () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      fitNames();
      drawTimeline();
      drawOverview();
      refreshHover();
    });
  });
  new ResizeObserver(() => announce("view")).observe(timeline);
  timeline.addEventListener("scroll", () => announce("view"));
  canvas.addEventListener("wheel", wheel, { passive: false });
  canvas.addEventListener("pointerdown", press);
  canvas.addEventListener("pointermove", pinch);
  canvas.addEventListener("pointermove", (event) => hoverAt(event.buttons ? undefined : event));
  canvas.addEventListener("pointerleave", () => hoverAt(undefined));
  canvas.addEventListener("pointerup", ({ pointerId }) => fingers.delete(pointerId));
  canvas.addEventListener("pointercancel", ({ pointerId }) => fingers.delete(pointerId));
  canvas.addEventListener("dblclick", (event) => under(event).item === state.selected && jumpTo(state.selected));
  layOut();
}
