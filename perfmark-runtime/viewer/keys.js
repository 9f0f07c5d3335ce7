// The keyboard.
import { NO_ITEM, items } from "./data.js";
import { byId } from "./dom.js";
import { toggleAll, toggleIdle } from "./folding.js";
import { hoveredTime } from "./hover.js";
import { followLink, goToNextLane, jumpTo, moveSelection } from "./navigation.js";
import { clearSearch, goToHit, searchBox } from "./search.js";
import { bounds, markStretch, pan, select, showRange, state, zoom } from "./state.js";

const zoomCentre = () => hoveredTime() ?? (state.from + state.to) / 2;

/** The selection, or else what is in sight. A second time, it takes the mark away. */
function toggleStretch() {
  const item = state.selected;
  const { from, to } = item === NO_ITEM ? state : { from: items.start[item], to: items.end[item] };
  markStretch(state.stretch?.from === from && state.stretch.to === to ? undefined : { from, to });
}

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
  m: toggleStretch,
  c: toggleAll,
  h: toggleIdle,
  j: () => goToNextLane(1),
  k: () => goToNextLane(-1),
  0: () => showRange(bounds.from, bounds.to),
  "[": () => followLink("from"),
  "]": () => followLink("to"),
  "/": () => (searchBox.focus(), searchBox.select()),
  "?": () => byId("help").togglePopover(),
  arrowleft: () => moveSelection(-1, 0),
  arrowright: () => moveSelection(1, 0),
  arrowup: () => moveSelection(0, -1),
  arrowdown: () => moveSelection(0, 1),
};

/** One thing at a time. @param {boolean} isInSearchBox */
function escape(isInSearchBox) {
  if (!clearSearch() && !isInSearchBox) {
    if (state.stretch) markStretch(undefined);
    else select(NO_ITEM);
  }
  byId("timeline").focus({ preventScroll: true });
}

/** @param {KeyboardEvent} event */
function keyPressed(event) {
  const [key, { target }] = [event.key.toLowerCase(), event];
  if (event.isComposing) return;
  if (key === "escape" && !byId("help").matches(":popover-open")) return escape(target === searchBox);
  if (key === "enter" && (target === searchBox || target === byId("timeline"))) return goToHit(event.shiftKey ? -1 : 1);
  const isForOthers =
    target === searchBox ||
    (target instanceof HTMLSelectElement && key !== "/") ||
    (key.startsWith("arrow") && target === byId("splitter"));
  const action = NAMED_KEYS[key] ?? PLACED_KEYS[event.code];
  if (!action || isForOthers || ((event.ctrlKey || event.metaKey || event.altKey) && !"[]".includes(key))) return;
  event.preventDefault();
  action();
}

export function startKeys() {
  document.addEventListener("keydown", keyPressed);
}
