// Puts the page together.
import { trace } from "./data.js";
import { startDetails } from "./details.js";
import { byId, drag, element } from "./dom.js";
import { startFlame } from "./flame.js";
import { counted, formatTime } from "./format.js";
import { startHandoff } from "./handoff.js";
import { startOverview } from "./overview.js";
import { startSearch } from "./search.js";
import { bounds } from "./state.js";
import { startSummary } from "./summary.js";
import { startTheme } from "./theme.js";
import { startTimeline } from "./timeline.js";
import { jumpTo } from "./tracks.js";

function startHeader() {
  const calls = trace.summary.reduce((sum, row) => sum + row.calls, 0);
  document.title = `${trace.title} · perfmark`;
  byId("title").textContent = trace.title;
  byId("facts").textContent = [counted(calls, "task"), formatTime(bounds.last - bounds.first), trace.clock].join(" · ");
  for (const notice of trace.notices)
    byId("notices").append(element("li", {}, [notice[0].toUpperCase() + notice.slice(1)]));
}

function startLowerPanel() {
  const tabs = [...byId("figures").querySelectorAll("button")].filter((button) => button.dataset.panel);
  for (const chosen of tabs) {
    chosen.addEventListener("click", () => {
      for (const tab of tabs) {
        tab.ariaPressed = String(tab === chosen);
        byId(tab.dataset.panel ?? "").hidden = tab !== chosen;
      }
    });
  }
  const resize = (/** @type {number} */ height) => (byId("lower").style.height = `${height}px`);
  byId("splitter").addEventListener("pointerdown", (down) =>
    drag(down, (event) => resize(innerHeight - event.clientY)),
  );
  byId("splitter").addEventListener("keydown", ({ key }) =>
    resize(byId("lower").offsetHeight + ({ ArrowUp: 40, ArrowDown: -40 }[key] ?? 0)),
  );
}

startHeader();
startTheme();
startTimeline();
startOverview();
startSearch();
startDetails();
startSummary();
startFlame();
startHandoff();
startLowerPanel();
jumpTo(trace.focus);
