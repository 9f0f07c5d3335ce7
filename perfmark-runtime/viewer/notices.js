// What to know before trusting the trace, in at most three lines until they are opened.
import { trace } from "./data.js";
import { byId, element, linkButton } from "./dom.js";
import { capitalised, formatCount } from "./format.js";
import { showPanel } from "./panels.js";

/** @param {string} text */
const noticeItem = (text) => element("li", {}, [capitalised(text)]);

/** @param {string} text */
export const addNotice = (text) => byId("notices").append(noticeItem(text));

/** @param {string[]} notices @param {string} subject @param {Node | string} preview */
function addGroup(notices, subject, preview = capitalised(notices[0] ?? "")) {
  if (notices.length <= 1) return notices.forEach(addNotice);
  const summary = element("summary", {}, [element("b", {}, [`${formatCount(notices.length)} ${subject}`]), preview]);
  const list = element("ul", {}, notices.map(noticeItem));
  byId("notices").append(element("li", {}, [element("details", {}, [summary, list])]));
}

export function startNotices() {
  const [reasons, rest] = [trace.notices.slice(0, trace.reasons), trace.notices.slice(trace.reasons)];
  const isOfLoss = (/** @type {string} */ notice) => /\b(lost|missing)\b/.test(notice);
  addGroup(
    reasons,
    "notices on snapshots",
    linkButton("List the incidents", () => showPanel("incidents")),
  );
  addGroup(rest.filter(isOfLoss), "notices on what was lost");
  addGroup(
    rest.filter((notice) => !isOfLoss(notice)),
    "other notices",
  );
}
