// The panel about the selected item.
import {
  FLAG,
  NO_ITEM,
  captionOf,
  causesOf,
  hueOf,
  isCutShort,
  isTask,
  items,
  labelOf,
  lengthOf,
  lengthText,
  placeOf,
  remarksOf,
  tagsOf,
  taskOf,
  trace,
} from "./data.js";
import { byId, element, hint, linkButton, longList, swatch } from "./dom.js";
import { explanationOf } from "./explanation.js";
import { capitalised, counted, formatBytes, formatCount, formatMoment, formatTime } from "./format.js";
import { follow, reveal } from "./navigation.js";
import { showPanel } from "./panels.js";
import { childrenOf, waitOf } from "./relations.js";
import { state, whenChanged } from "./state.js";
import { openWaterfall } from "./waterfall.js";

/** @typedef {[string, Node | string]} Fact */

/** @param {Fact} fact */
const factNodes = ([name, value]) => [element("dt", {}, [name]), element("dd", {}, [value])];

/** @template T @param {string} title @param {T[]} things @param {(thing: T) => Fact} factOf */
function section(title, things, factOf) {
  if (things.length === 0) return [];
  const facts = longList(
    things,
    (thing) => factNodes(factOf(thing)),
    (more) => element("dd", { className: "more" }, [more]),
  );
  return [
    element("h3", {}, [things.length > 3 ? `${title} (${formatCount(things.length)})` : title]),
    element("dl", {}, facts),
  ];
}

/** The button is gone once it has been used, and the keys go to the timeline. @param {string} text @param {() => void} go */
const goButton = (text, go) =>
  linkButton(text, () => {
    go();
    byId("timeline").focus({ preventScroll: true });
  });

/** @param {number} item @param {string} text */
const jumpButton = (item, text = captionOf(item)) => goButton(text, () => reveal(item));

/** @param {number} item @returns {Fact[]} */
function causeFacts(item) {
  const { blocked = 0, preempted = 0, ready = -1, waker = NO_ITEM } = causesOf(item) ?? {};
  /** @type {Fact[]} */
  const facts = [];
  if (blocked > 0) facts.push(["blocked", formatTime(blocked)]);
  if (preempted > 0) facts.push(["preempted", formatTime(preempted)]);
  if (ready >= 0)
    facts.push(["ready", `${formatTime(ready)} ${item === taskOf(item) ? "of its idle time" : "before it"}`]);
  if (waker !== NO_ITEM) facts.push(["woken by", jumpButton(waker)]);
  return facts;
}

/** @param {number} task @returns {Fact[]} */
function allocationFacts(task) {
  if (!trace.countsAllocations || !isTask(task)) return [];
  const [all, family] = [{ count: 0, bytes: 0 }, [task]];
  for (const member of family) {
    all.count += trace.allocations.get(member)?.count ?? 0;
    all.bytes += trace.allocations.get(member)?.bytes ?? 0;
    for (const child of childrenOf(member)) family.push(child);
  }
  const isBound = trace.isPartial || family.some((member) => isCutShort(member) || items.lost[member] > 0);
  const text = ({ count, bytes } = { count: 0, bytes: 0 }) =>
    `${isBound ? "at least " : ""}${formatCount(count)} (${formatBytes(bytes)})`;
  return [["allocations", `${text(all)}, its own ${text(trace.allocations.get(task))}`]];
}

/** @param {number} item */
function figuresOf(item) {
  const task = taskOf(item);
  const took = lengthOf(task);
  /** @type {Fact[]} */
  const facts = [];
  if (!(items.flags[task] & FLAG.instant)) {
    facts.push([
      "duration",
      `${isCutShort(task) ? "at least " : ""}${formatTime(took)}, self time ${items.lost[task] > 0 ? "at least " : ""}${formatTime(items.self[task])}`,
    ]);
  }
  if (items.lost[task] > 0) facts.push(["lost", `${formatTime(items.lost[task])}, its own or its children's`]);
  if (items.polls[task] > 0) {
    const idle = formatTime(Math.max(took - items.busy[task], 0));
    facts.push(["busy", `${formatTime(items.busy[task])} in ${counted(items.polls[task], "poll")}, idle ${idle}`]);
  }
  facts.push(...allocationFacts(task), ...causeFacts(task));
  if (task !== item)
    facts.push(["this poll", formatTime(lengthOf(item))], ...causeFacts(item), [
      "future",
      jumpButton(task, "show the whole call"),
    ]);
  facts.push(["start", formatMoment(items.start[task], 1)]);
  if (placeOf(item)) facts.push([items.flags[item] & FLAG.wholeFuture ? "process" : "thread", placeOf(item)]);
  if (items.parent[task] !== NO_ITEM) facts.push(["parent", jumpButton(items.parent[task])]);
  return facts;
}

/** @param {"from" | "to"} end @returns {(arrow: import("./relations.js").Arrow) => Fact} */
const linkFact = (end) => (arrow) => [
  `${formatTime(waitOf(arrow))} wait`,
  goButton(`${captionOf(arrow[end])} on ${placeOf(arrow[end])}`, () => follow(arrow, end)),
];

/** @param {number} child @returns {Fact} */
const childFact = (child) => [isTask(child) ? lengthText(child) : "event", jumpButton(child)];

/** The waterfall has the sentence too, and hides this one while it is shown. @param {number} task */
function offers(task) {
  if (!isTask(task)) return [];
  const sentence = explanationOf(task)?.sentence;
  return [
    element("p", { className: "offers" }, [
      linkButton("Waterfall", openWaterfall),
      linkButton("All its calls", () => showPanel("calls")),
    ]),
    ...(sentence ? [element("p", { className: "why" }, [`${capitalised(sentence)}.`])] : []),
  ];
}

function showDetails() {
  const [item, panel] = [state.selected, byId("details")];
  if (item === NO_ITEM) {
    return panel.replaceChildren(
      hint("Select a task for its tags, times and links. A row of the summary jumps to its slowest call."),
    );
  }
  const [{ name, site }, task] = [labelOf(item), taskOf(item)];
  const badges = remarksOf(task).map((remark) => element("span", { className: `badge ${remark}` }, [remark]));
  const [buttons, ...why] = offers(task);
  panel.replaceChildren(
    element("h2", {}, [swatch(hueOf(site)), name, ...badges]),
    element("p", { className: "source", title: trace.sites[site]?.path ?? "" }, [trace.sites[site]?.location ?? ""]),
    buttons ?? "",
    element("dl", {}, figuresOf(item).flatMap(factNodes)),
    ...section("Tags", tagsOf(item), (tag) => tag),
    ...why,
    ...section("Linked from", state.arrows.received, linkFact("from")),
    ...section("Linked to", state.arrows.sent, linkFact("to")),
    ...section(trace.isPartial ? "Children on this page" : "Children", childrenOf(task), childFact),
  );
  panel.scrollTop = 0;
}

export function startDetails() {
  whenChanged("selection", showDetails);
  showDetails();
}
