// The tabs of the lower panel. A panel is made only while it is in sight.
import { byId, drag } from "./dom.js";

const tabs = [...document.querySelectorAll("button")].filter((button) => button.dataset.panel);

/** What is to be done when each is next shown. @type {Map<string, () => void>} */
const putOff = new Map();

/** @param {string} panel */
export const tabOf = (panel) => /** @type {HTMLElement} */ (tabs.find((tab) => tab.dataset.panel === panel));

/** @param {string} panel */
export function showPanel(panel) {
  for (const tab of tabs) {
    tab.ariaPressed = String(tab.dataset.panel === panel);
    byId(tab.dataset.panel ?? "").hidden = tab.dataset.panel !== panel;
  }
  const fill = putOff.get(panel);
  putOff.delete(panel);
  fill?.();
}

/** Now or later. It replaces what was put off before. @param {string} panel @param {() => void} fill */
export function whenShown(panel, fill) {
  if (byId(panel).hidden) putOff.set(panel, fill);
  else fill();
}

export function startPanels() {
  for (const tab of tabs) tab.addEventListener("click", () => showPanel(tab.dataset.panel ?? ""));
  const resize = (/** @type {number} */ height) => (byId("lower").style.height = `${height}px`);
  byId("splitter").addEventListener("pointerdown", (down) =>
    drag(down, (event) => resize(innerHeight - event.clientY)),
  );
  byId("splitter").addEventListener("keydown", ({ key }) =>
    resize(byId("lower").offsetHeight + ({ ArrowUp: 40, ArrowDown: -40 }[key] ?? 0)),
  );
}
