// The flame graph: busy time by stack, outermost on top.
import { NO_ITEM, hueOf, trace } from "./data.js";
import { byId, element, hint, tinted } from "./dom.js";
import { currentFigures, whenFiguresChange } from "./figures.js";
import { counted, formatCount, formatTime } from "./format.js";

const FRAME_HEIGHT = 21;
/** Narrower frames, as a share of the width, are pooled. A click on the pool lists them. */
const NARROWEST = 0.008;
const POOL_PIXELS = 8;

/** @typedef {{name: string, site: number, self: number, calls: number, total: number, parent?: Frame, children: Frame[], isPool?: boolean}} Frame */

/** @param {typeof trace.frames} all */
function frameTree(all) {
  /** @type {Frame} */
  const root = { name: "all", site: -1, self: 0, calls: 0, total: 0, children: [] };
  /** @type {Frame[]} */
  const frames = [];
  for (const { parent, site, self, calls } of all) {
    frames.push({
      name: site === NO_ITEM ? trace.lostName : trace.sites[site].name,
      site,
      self,
      calls,
      total: self,
      parent: parent === NO_ITEM ? root : frames[parent],
      children: [],
    });
  }
  // A frame stands after its parent.
  for (const frame of frames.reverse()) {
    const parent = frame.parent ?? root;
    parent.total += frame.total;
    parent.children.push(frame);
  }
  return root;
}

/** A frame's children, the widest first, with one for all that are narrower than `least`. @param {Frame} parent @param {number} least @returns {Frame[]} */
function pooledChildren(parent, least) {
  const sorted = parent.children.sort((a, b) => b.total - a.total);
  const [wide, children] = [true, false].map((is) => sorted.filter(({ total }) => total > least === is));
  const total = children.reduce((sum, frame) => sum + frame.total, 0);
  const name = `${formatCount(children.length)} narrower`;
  const pool = { name, site: NO_ITEM, self: 0, calls: 0, total, parent, children, isPool: true };
  return children.length > 0 ? [...wide, pool] : wide;
}

/** @param {Frame} frame @param {Frame} root @param {boolean} hasRoom */
function frameButton(frame, root, hasRoom) {
  const isLost = frame !== root && frame.site === NO_ITEM && !frame.isPool;
  let more = isLost ? "its marks were overwritten" : `self ${formatTime(frame.self)}, ${counted(frame.calls, "call")}`;
  if (frame.isPool)
    more = frame.children
      .slice(0, 5)
      .map(({ name }) => name)
      .join(", ");
  const title = `${frame.name}\n${formatTime(frame.total)} (${((frame.total / root.total) * 100).toFixed(1)}%), ${more}`;
  const onclick = () => showFlame(frame, root).focus();
  const className = isLost ? "lost" : frame.isPool ? "pool" : "";
  const button = element("button", { title, ariaLabel: title, onclick, className }, [
    hasRoom ? `${frame.name}  ${formatTime(frame.total)}` : "",
  ]);
  return frame.site === NO_ITEM ? button : tinted(button, hueOf(frame.site));
}

/** Shows a frame over the whole width, under its ancestors. @param {Frame} chosen @param {Frame} root */
function showFlame(chosen, root) {
  const container = element("div", { id: "frames" });
  let rows = 0;
  /** @param {Frame} frame @param {number} depth @param {number} left @param {number} width */
  const place = (frame, depth, left, width) => {
    const button = container.appendChild(frameButton(frame, root, width > 0.02));
    Object.assign(button.style, {
      top: `${depth * FRAME_HEIGHT}px`,
      left: `min(${left * 100}%, 100% - ${frame.isPool ? POOL_PIXELS : 0}px)`,
      width: `max(${width * 100}%, ${frame.isPool ? POOL_PIXELS : 0}px)`,
    });
    rows = Math.max(rows, depth + 1);
    return button;
  };
  /** @param {Frame} parent @param {number} depth @param {number} left */
  const placeChildren = (parent, depth, left) => {
    for (const frame of pooledChildren(parent, chosen.total * NARROWEST)) {
      const width = frame.total / chosen.total || 0;
      place(frame, depth, left, width);
      if (!frame.isPool) placeChildren(frame, depth + 1, left);
      left += width;
    }
  };
  const line = [chosen];
  while (line[0].parent) line.unshift(line[0].parent);
  const buttons = line.map((frame, depth) => place(frame, depth, 0, 1));
  if (chosen.isPool) chosen.children.forEach((frame, index) => place(frame, line.length + index, 0.03, 0.4));
  else placeChildren(chosen, line.length, 0);
  container.style.height = `${rows * FRAME_HEIGHT}px`;
  const meaning = chosen.isPool ? "A list of the narrower frames." : "Width is time spent running, over all threads.";
  byId("flame").replaceChildren(hint(`${currentFigures().scope} ${meaning} Click a frame to zoom.`), container);
  return buttons[line.length - 1];
}

export function startFlame() {
  whenFiguresChange("flame", () => {
    const root = frameTree(currentFigures().frames);
    if (root.total > 0) showFlame(root, root);
    else byId("flame").replaceChildren(hint(`${currentFigures().scope} No task took any time.`));
  });
}
