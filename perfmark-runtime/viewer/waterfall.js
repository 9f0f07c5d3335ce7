// One call on one screen: its tree, its critical path, and why it took its time.
import { CallTree } from "./call_tree.js";
import {
  NO_ITEM,
  captionOf,
  hueOf,
  isCutShort,
  isTask,
  items,
  labelOf,
  lengthOf,
  placeOf,
  remarksOf,
  tagsText,
  taskOf,
  trace,
} from "./data.js";
import { byId, element, hint, linkButton, swatch } from "./dom.js";
import { STEP_KINDS, explanationOf, medianText } from "./explanation.js";
import { capitalised, counted, formatCount, formatTime } from "./format.js";
import { jumpTo, reveal } from "./navigation.js";
import { showPanel, whenShown } from "./panels.js";
import { state, whenChanged } from "./state.js";

/** @typedef {import("./call_tree.js").Line} Line */
/** @typedef {import("./explanation.js").Explanation} Explanation */
/** @typedef {import("./explanation.js").Step} Step */
/** @typedef {import("./explanation.js").MainStep} MainStep */
/** @typedef {(from: number, to: number, className: string, title: string) => HTMLElement} BarMaker */

/** Bars of a group that are closer than this share of the width are drawn as one. */
const FINEST_BAR = 1 / 500;
const DEEPEST_INDENT = 16;

/** A selection made in the waterfall leaves it as it is. */
let isSelectingInside = false;

/** @param {number} item */
function selectInside(item) {
  isSelectingInside = true;
  reveal(item);
  isSelectingInside = false;
}

/** @param {number} task @param {number} length */
const tookText = (task, length) => `${isCutShort(task) ? "≥ " : ""}${formatTime(length)}`;

/** @param {number} from @param {number} to @returns {BarMaker} */
function barsBetween(from, to) {
  const percent = (/** @type {number} */ time) => Math.min(Math.max((time - from) / (to - from || 1), 0), 1) * 100;
  return (start, end, className, title) => {
    const bar = element("span", { className, title });
    bar.style.left = `min(${percent(start)}%, 100% - 1px)`;
    bar.style.width = `${percent(end) - percent(start)}%`;
    return bar;
  };
}

/** @param {number[]} tasks by start @param {number} gap */
function mergedTimes(tasks, gap) {
  /** @type {{from: number, to: number}[]} */
  const times = [];
  for (const task of tasks) {
    const last = times.at(-1);
    if (last && items.start[task] <= last.to + gap) last.to = Math.max(last.to, items.end[task]);
    else times.push({ from: items.start[task], to: items.end[task] });
  }
  return times;
}

/** @param {Step} step @param {Explanation} explanation @param {BarMaker} bar */
function stepBar({ kind, item, from, length }, { mainSteps }, bar) {
  const site = labelOf(item)?.site;
  const like = mainSteps.find((main) => main.kind === kind && labelOf(main.item)?.site === site);
  const inAll = like ? `\n${formatTime(like.total)} in all, ${medianText(like.median)}` : "";
  const title = `${kind} ${formatTime(length)}${item === NO_ITEM ? "" : ` in ${captionOf(item)}`}${inAll}`;
  return bar(from, from + length, `step ${kind}`, title);
}

/** @param {MainStep} step */
function mainStepText({ kind, length, total, calls, median, isCause, by, reason }) {
  const scope = calls > 1 ? ` in ${counted(calls, "call")}` : total - length > total / 100 ? " in all" : "";
  const figure = `${kind} ${formatTime(total)}${scope}`;
  const why = by === NO_ITEM ? reason : linkButton(reason, () => jumpTo(by));
  return element("div", { className: isCause ? "cause" : "" }, [
    element("span", { className: `swatch ${kind}` }),
    element("b", {}, [figure]),
    element("span", { className: "muted" }, [` ${medianText(median)}`]),
    ...(reason ? [element("div", { className: "reason" }, [why])] : []),
  ]);
}

/** @param {Line} line */
function nameCell({ tasks, depth, isGroup, isClosed }) {
  const [task] = tasks;
  const name = `${isClosed ? "▸ " : ""}${labelOf(task).name}`;
  const remarks = remarksOf(task).map((remark) => `[${remark}]`);
  const more = isGroup ? `×${formatCount(tasks.length)} more` : [...remarks, tagsText(task)].join(" ");
  const title = isGroup ? "Show each" : `${captionOf(task)}\n${placeOf(task)}`.trim();
  const button = element("button", { title }, [
    swatch(hueOf(labelOf(task).site)),
    name,
    " ",
    element("span", { className: "muted" }, [more]),
  ]);
  button.style.paddingLeft = `${Math.min(depth, DEEPEST_INDENT) * 11}px`;
  return element("td", { className: "name" }, [button]);
}

/** Each step goes to the nearest line that stands for its task. @template {Step} T @param {T[]} steps @param {CallTree} tree @param {Line[]} lines */
function stepsByLine(steps, tree, lines) {
  const lineOf = new Map(lines.flatMap((line) => line.tasks.map((task) => [task, line])));
  const found = new Map(lines.map((line) => [line, /** @type {T[]} */ ([])]));
  for (const step of steps) {
    const passed = [];
    let line;
    for (const task of tree.outwardsFrom(step.item)) {
      if ((line = lineOf.get(task))) break;
      passed.push(task);
    }
    line ??= lines[0];
    for (const task of passed) lineOf.set(task, line);
    found.get(line)?.push(step);
  }
  return found;
}

/** @param {CallTree} tree @param {Explanation | undefined} explanation */
function waterfallTable(tree, explanation) {
  const lines = tree.lines();
  const [path, mainSteps] = [
    stepsByLine(explanation?.path ?? [], tree, lines),
    stepsByLine(explanation?.mainSteps ?? [], tree, lines),
  ];
  // Work that goes on after the call gets some room, but the call keeps most of it.
  const ends = lines.filter(({ tasks }) => tree.isOwn(tasks[0])).map(({ tasks }) => items.end[tasks[tasks.length - 1]]);
  const to = Math.min(
    ends.reduce((a, b) => Math.max(a, b), tree.to),
    tree.to + (tree.to - tree.from) / 2,
  );
  const bar = barsBetween(tree.from, to);
  const stepBars = (/** @type {Step[]} */ steps = []) =>
    explanation ? steps.map((step) => stepBar(step, explanation, bar)) : [];
  const row = (/** @type {Line} */ line) => {
    const [task] = line.tasks;
    const extents = mergedTimes(line.tasks, (to - tree.from) * FINEST_BAR).map((time) =>
      bar(time.from, time.to, "extent", ""),
    );
    const took = line.tasks.reduce((sum, task) => sum + lengthOf(task), 0);
    const onclick = (/** @type {MouseEvent} */ { target }) => {
      if (target instanceof Element && target.matches(".jump")) return;
      if (!line.isGroup) selectInside(task);
      if (!line.isClosed) return;
      tree.open(line);
      table.replaceWith(waterfallTable(tree, explanation));
      markSelectedLine();
    };
    const className = `jumps ${path.get(line)?.length || !explanation ? "" : "off-path"}`;
    const made = element("tr", { className, onclick }, [
      nameCell(line),
      element("td", { title: line.isGroup ? "Their sum" : "" }, [tookText(line.tasks.find(isCutShort) ?? task, took)]),
      element("td", { className: "bars" }, [element("div", {}, [...extents, ...stepBars(path.get(line))])]),
      element("td", { className: "steps" }, (mainSteps.get(line) ?? []).map(mainStepText)),
    ]);
    if (!line.isGroup) made.dataset.task = String(task);
    return made;
  };
  const table = element("table", {}, [
    ...(explanation ? [pathHead(tree.root, explanation, stepBars(explanation.path))] : []),
    element("tbody", {}, lines.map(row)),
  ]);
  return table;
}

/** The whole path in one bar, with a key to its colours. @param {number} task @param {Explanation} explanation @param {HTMLElement[]} bars */
function pathHead(task, { path, length }, bars) {
  const kinds = STEP_KINDS.filter((kind) => path.some((step) => step.kind === kind));
  const key = kinds.map((kind) =>
    element("span", { className: "key" }, [element("span", { className: `swatch ${kind}` }), kind]),
  );
  return element("thead", {}, [
    element("tr", {}, [
      element("th", { className: "name" }, ["critical path"]),
      element("th", { className: "took" }, [tookText(task, length)]),
      element("th", { className: "bars" }, [element("div", {}, bars)]),
      element("th", { className: "steps" }, key),
    ]),
  ]);
}

/** @param {number} task @param {Explanation | undefined} explanation */
function headline(task, explanation) {
  const length = explanation?.length ?? lengthOf(task);
  const took = `took ${tookText(task, length)}${length > lengthOf(task) ? " from its link" : ""}`;
  const median = explanation && explanation.median >= 0 ? `; its median is ${formatTime(explanation.median)}` : "";
  const parent = items.parent[task];
  const up = parent === NO_ITEM ? [] : [linkButton(`↑ ${labelOf(parent).name}`, () => reveal(parent))];
  const title = "The median is of the other calls that are whole and were not slow together with it, or of a sample.";
  const figures = element("span", { title: median && title }, [` ${took}${median}`]);
  return element("p", { className: "headline" }, [element("b", {}, [captionOf(task)]), figures, ...up]);
}

/** @param {Explanation} explanation */
function caveats({ notices, stepCount, path }) {
  const cut =
    stepCount > path.length
      ? [`only the longest ${formatCount(path.length)} of its ${formatCount(stepCount)} steps are drawn`]
      : [];
  return [...cut, ...notices].map((notice) => hint(`(${notice})`));
}

function markSelectedLine() {
  const task = state.selected === NO_ITEM ? "" : String(taskOf(state.selected));
  for (const row of byId("waterfall").querySelectorAll("tr"))
    row.ariaCurrent = row.dataset.task === task ? "true" : null;
}

function showSelectedWaterfall() {
  const panel = byId("waterfall");
  const own = state.selected === NO_ITEM ? NO_ITEM : taskOf(state.selected);
  const task = own === NO_ITEM || isTask(own) ? own : items.parent[own];
  if (task === NO_ITEM)
    return panel.replaceChildren(hint("Select a task to see its whole tree, and why it took its time."));
  const explanation = explanationOf(task);
  const unexplained =
    "The page explains the incidents and the longest calls. For this one, use perfmark why --task NAME --tag KEY=VALUE.";
  panel.replaceChildren(
    headline(task, explanation),
    explanation
      ? element("p", { className: "sentence" }, [`${capitalised(explanation.sentence)}.`])
      : hint(unexplained),
    waterfallTable(new CallTree(task, explanation), explanation),
    ...(explanation ? caveats(explanation) : []),
    ...(trace.isPartial ? [hint("(the page lacks some tasks of this trace, so it may have had more inside it)")] : []),
  );
  panel.scrollTop = 0;
  markSelectedLine();
}

export function openWaterfall() {
  whenShown("waterfall", showSelectedWaterfall);
  showPanel("waterfall");
}

export function startWaterfall() {
  whenChanged("selection", () =>
    isSelectingInside ? markSelectedLine() : whenShown("waterfall", showSelectedWaterfall),
  );
  whenShown("waterfall", showSelectedWaterfall);
}
