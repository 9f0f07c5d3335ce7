// The panel about the selected item.
import { FLAG, NO_ITEM, causesOf, hueOf, items, labelOf, remarksOf, tagsOf, taskOf, trace } from "./data.js";
import { byId, element, hint, swatch } from "./dom.js";
import { counted, formatCount, formatMoment, formatTime } from "./format.js";
import { state, whenChanged } from "./state.js";
import { reveal } from "./tracks.js";

const MOST_LISTED = 50;

/** @typedef {[string, Node | string]} Fact */

/** @param {Fact[]} facts */
const factList = (facts) =>
  element(
    "dl",
    {},
    facts.flatMap(([name, value]) => [element("dt", {}, [name]), element("dd", {}, [value])]),
  );

/** @param {string} title @param {Fact[]} facts */
const section = (title, facts) => (facts.length > 0 ? [element("h3", {}, [title]), factList(facts)] : []);

/** @param {number} item @param {string} text */
function jumpButton(item, text) {
  const onclick = () => {
    reveal(item);
    byId("timeline").focus({ preventScroll: true });
  };
  return element("button", { className: "jump", onclick }, [text]);
}

/** @param {number} item @returns {Fact[]} */
function causeFacts(item) {
  const { blocked = 0, preempted = 0, ready = -1, waker = NO_ITEM } = causesOf(item) ?? {};
  /** @type {Fact[]} */
  const facts = [];
  if (blocked > 0) facts.push(["blocked", formatTime(blocked)]);
  if (preempted > 0) facts.push(["preempted", formatTime(preempted)]);
  if (ready >= 0) facts.push(["ready", `${formatTime(ready)} ${item === taskOf(item) ? "of its idle time" : "before it"}`]);
  if (waker !== NO_ITEM) facts.push(["woken by", jumpButton(waker, labelOf(waker).name)]);
  return facts;
}

/** @param {number} item */
function figuresOf(item) {
  const task = taskOf(item);
  const [took, isPartial] = [
    items.end[task] - items.start[task],
    remarksOf(task).some((remark) => /start|unfinished|unknown/.test(remark)),
  ];
  /** @type {Fact[]} */
  const facts = [];
  if (!(items.flags[task] & FLAG.instant)) {
    facts.push([
      "duration",
      `${isPartial ? "at least " : ""}${formatTime(took)}, self time ${items.lost[task] > 0 ? "at least " : ""}${formatTime(items.self[task])}`,
    ]);
  }
  if (items.lost[task] > 0) facts.push(["lost", `${formatTime(items.lost[task])}, its own or its children's`]);
  if (items.polls[task] > 0) {
    const idle = formatTime(Math.max(took - items.busy[task], 0));
    facts.push(["busy", `${formatTime(items.busy[task])} in ${counted(items.polls[task], "poll")}, idle ${idle}`]);
  }
  facts.push(...causeFacts(task));
  if (task !== item)
    facts.push(["this poll", formatTime(items.end[item] - items.start[item])], ...causeFacts(item), [
      "future",
      jumpButton(task, "show the whole call"),
    ]);
  const place = items.flags[task] & FLAG.wholeFuture ? "" : ` on ${trace.tracks[items.track[task]].name}`;
  facts.push(["start", formatMoment(items.start[task], 1) + place]);
  if (items.parent[task] !== NO_ITEM)
    facts.push(["parent", jumpButton(items.parent[task], labelOf(items.parent[task]).name)]);
  return facts;
}

/** @param {typeof trace.arrows} arrows @param {"from" | "to"} end @returns {Fact[]} */
function linksOf(arrows, end) {
  /** @type {Fact[]} */
  const facts = arrows.slice(0, MOST_LISTED).map((arrow) => {
    const text = `${labelOf(arrow[end]).name} on ${trace.tracks[items.track[arrow[end]]].name}`;
    return [`${formatTime(Math.max(arrow.received - arrow.sent, 0))} wait`, jumpButton(arrow[end], text)];
  });
  return arrows.length > MOST_LISTED ? [...facts, ["…", `${formatCount(arrows.length - MOST_LISTED)} more`]] : facts;
}

function showDetails() {
  const item = state.selected;
  if (item === NO_ITEM) {
    return byId("details").replaceChildren(
      hint("Select a task for its tags, times and links. A row of the summary jumps to its slowest call."),
    );
  }
  const { name, site } = labelOf(item);
  const badges = remarksOf(taskOf(item)).map((remark) => element("span", { className: `badge ${remark}` }, [remark]));
  byId("details").replaceChildren(
    element("h2", {}, [swatch(hueOf(site)), name, ...badges]),
    element("p", { className: "source", title: trace.sites[site]?.path ?? "" }, [trace.sites[site]?.location ?? ""]),
    factList(figuresOf(item)),
    ...section("Tags", tagsOf(item)),
    ...section("Linked from", linksOf(state.arrows.received, "from")),
    ...section("Linked to", linksOf(state.arrows.sent, "to")),
  );
}

export function startDetails() {
  whenChanged("selection", showDetails);
  showDetails();
}
