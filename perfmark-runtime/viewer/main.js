// Puts the page together.
import { startCalls } from "./calls.js";
import { NO_ITEM, trace } from "./data.js";
import { startDetails } from "./details.js";
import { byId } from "./dom.js";
import { startStretchBar } from "./figures.js";
import { startFlame } from "./flame.js";
import { startFolding } from "./folding.js";
import { counted, formatTime } from "./format.js";
import { startHandoff } from "./handoff.js";
import { startIncidents } from "./incidents.js";
import { startKeys } from "./keys.js";
import { jumpTo } from "./navigation.js";
import { startNotices } from "./notices.js";
import { startOverview } from "./overview.js";
import { showPanel, startPanels } from "./panels.js";
import { startSearch } from "./search.js";
import { bounds } from "./state.js";
import { startSummary } from "./summary.js";
import { startTheme } from "./theme.js";
import { startTimeline } from "./timeline.js";
import { startWaits } from "./waits.js";
import { startWaterfall } from "./waterfall.js";

function startHeader() {
  const calls = trace.summary.reduce((sum, row) => sum + row.calls, 0);
  document.title = `${trace.title} · perfmark`;
  byId("title").textContent = trace.title;
  byId("facts").textContent = [counted(calls, "task"), formatTime(bounds.last - bounds.first), trace.clock].join(" · ");
}

/** The one that answers the question for which the trace was taken. */
function firstPanel() {
  if (trace.focus !== NO_ITEM) return "waterfall";
  return trace.isBlackBox ? "stacks" : "summary";
}

startHeader();
startNotices();
startTheme();
startTimeline();
startFolding();
startOverview();
startSearch();
startKeys();
startHandoff();
startPanels();
startStretchBar();
startDetails();
startWaterfall();
startIncidents();
startCalls();
startSummary();
startWaits();
startFlame();
jumpTo(trace.focus);
showPanel(firstPanel());
