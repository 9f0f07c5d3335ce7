// The flame graph: busy time by stack, outermost on top.
import { NO_ITEM, hueOf, trace } from "./data.js";
import { byId, element, hint, tinted } from "./dom.js";
import { counted, formatTime } from "./format.js";

const FRAME_HEIGHT = 21;
/** Narrower frames, as a share of the width, appear only after zooming in. */
const NARROWEST = 0.002;

/** @typedef {{name: string, site: number, self: number, calls: number, total: number, parent?: Frame, children: Frame[]}} Frame */

function frameTree() {
  /** @type {Frame} */
  const root = { name: "all", site: -1, self: 0, calls: 0, total: 0, children: [] };
  /** @type {Frame[]} */
  const frames = [];
  for (const { parent, site, self, calls } of trace.frames) {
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

/** Shows a frame over the whole width, under its ancestors. @param {Frame} chosen @param {Frame} root */
function showFlame(chosen, root) {
  const container = element("div", { id: "frames" });
  let rows = 0;
  /** @param {Frame} frame @param {number} depth @param {number} left @param {number} width */
  const place = (frame, depth, left, width) => {
    const share = `${((frame.total / root.total) * 100).toFixed(1)}%`;
    const isLost = frame !== root && frame.site === NO_ITEM;
    const more = isLost ? "its marks were overwritten" : `self ${formatTime(frame.self)}, ${counted(frame.calls, "call")}`;
    const title = `${frame.name}\n${formatTime(frame.total)} (${share}), ${more}`;
    const onclick = () => showFlame(frame, root).focus();
    const button = element("button", { title, ariaLabel: title, onclick, className: isLost ? "lost" : "" }, [
      width > 0.02 ? `${frame.name}  ${formatTime(frame.total)}` : "",
    ]);
    Object.assign(button.style, { top: `${depth * FRAME_HEIGHT}px`, left: `${left * 100}%`, width: `${width * 100}%` });
    rows = Math.max(rows, depth + 1);
    return container.appendChild(frame.site === NO_ITEM ? button : tinted(button, hueOf(frame.site)));
  };
  /** @param {Frame} parent @param {number} depth @param {number} left */
  const placeChildren = (parent, depth, left) => {
    for (const frame of parent.children
      .filter((frame) => frame.total / chosen.total >= NARROWEST)
      .sort((a, b) => b.total - a.total)) {
      place(frame, depth, left, frame.total / chosen.total);
      placeChildren(frame, depth + 1, left);
      left += frame.total / chosen.total;
    }
  };
  const line = [chosen];
  while (line[0].parent) line.unshift(line[0].parent);
  const buttons = line.map((frame, depth) => place(frame, depth, 0, 1));
  placeChildren(chosen, line.length, 0);
  container.style.height = `${rows * FRAME_HEIGHT}px`;
  byId("flame").replaceChildren(
    hint("Width is time spent running, over all threads. Click a frame to zoom."),
    container,
  );
  return buttons[line.length - 1];
}

export function startFlame() {
  const root = frameTree();
  if (root.total > 0) showFlame(root, root);
  else byId("flame").append(hint("No task took any time."));
}
