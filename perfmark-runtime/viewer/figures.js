// What the summary and the flame graph show: the whole trace's figures, or those of the marked stretch.
import {
  FLAG,
  NO_ITEM,
  hasKnownEnd,
  isCutShort,
  isTask,
  items,
  labelOf,
  lengthOf,
  remarksOf,
  tagsOf,
  taskOf,
  trace,
} from "./data.js";
import { byId } from "./dom.js";
import { counted, formatTime } from "./format.js";
import { whenShown } from "./panels.js";
import { markStretch, state, whenChanged } from "./state.js";

/** @typedef {import("./state.js").Range} Range */
/** @typedef {typeof trace.summary[number]} SiteRow */

/** As in the whole trace's flame graph, deeper tasks count as their ancestor at this depth. */
const DEEPEST_FRAME = 512;
const ERROR_KEY = "err";

const followBox = /** @type {HTMLInputElement} */ (byId("follow"));

/** @param {number} site @returns {SiteRow} */
export function emptySiteRow(site) {
  const counts = { calls: 0, partial: 0, unknown: 0, polls: 0, errors: 0, panics: 0, cancelled: 0 };
  const times = { total: 0, self: 0, lost: 0, busy: 0, idle: 0, p50: 0, p99: 0, max: 0, muted: 0 };
  const allocations = { allAllocs: 0, allBytes: 0, allocs: 0, bytes: 0 };
  return { site, slowest: NO_ITEM, ...counts, ...times, ...allocations, estimate: -1, tooShort: 0, isThinned: 0 };
}

/** @param {number} item @param {Range} range */
const timeWithin = (item, { from, to }) =>
  Math.max(Math.min(items.end[item], to) - Math.max(items.start[item], from), 0);

/** By task: its time in slices, how much of that was its own, and how much of its own was overwritten. @param {Range} range */
function timesOnThreads(range) {
  const [busy, own, lost] = Array.from({ length: 3 }, () => new Float64Array(items.count));
  const isNested = new Uint8Array(items.count);
  for (const { first, end, gaps } of trace.tracks.filter(({ threadId }) => threadId)) {
    const holes = gaps.map(({ from, until }) => ({ from: Math.max(from, range.from), to: Math.min(until, range.to) }));
    /** The tasks that are open, by depth. @type {number[]} */
    const open = [];
    for (let item = first; item < end && items.start[item] <= range.to; item++) {
      if (items.flags[item] & FLAG.instant || items.end[item] < range.from) continue;
      const [task, time] = [taskOf(item), timeWithin(item, range)];
      const inHoles = holes.reduce((sum, hole) => sum + timeWithin(item, hole), 0);
      open.length = items.depth[item];
      isNested[task] |= Number(open.some((outer) => labelOf(outer).site === labelOf(task).site));
      for (const [owner, sign] of [[task, 1], ...open.slice(-1).map((outer) => [outer, -1])]) {
        own[owner] += sign * time;
        if (items.lost[owner] > 0) lost[owner] += sign * inHoles;
      }
      busy[task] += time;
      open.push(task);
    }
  }
  return { busy, own, lost, isNested };
}

/** By task: whether it ran inside another of its site. A future may wait through a stretch, and be polled only outside it. @type {Uint8Array | undefined} */
let nested;

/** @param {number[]} tasks @param {Range} range @param {ReturnType<typeof timesOnThreads>} times */
function siteRowOf(tasks, range, { busy, own, lost }) {
  nested ??= timesOnThreads({ from: 0, to: Infinity }).isNested;
  const row = {
    ...emptySiteRow(labelOf(tasks[0]).site),
    calls: tasks.length,
    slowest: tasks.find(hasKnownEnd) ?? tasks[0],
  };
  const lengths = [];
  for (const task of tasks) {
    const remarks = items.flags[task] & FLAG.outcome ? remarksOf(task) : [];
    if (hasKnownEnd(task)) lengths.push(lengthOf(task));
    if (hasKnownEnd(task) === hasKnownEnd(row.slowest) && lengthOf(task) > lengthOf(row.slowest)) row.slowest = task;
    row.partial += Number(isCutShort(task));
    row.panics += Number(remarks.includes("panicked"));
    row.cancelled += Number(remarks.includes("cancelled"));
    row.errors += Number(trace.keys.includes(ERROR_KEY) && tagsOf(task).some(([key]) => key === ERROR_KEY));
    row.polls += items.polls[task];
    row.self += own[task] - lost[task];
    row.lost += lost[task];
    if (nested[task]) continue;
    row.total += timeWithin(task, range);
    row.busy += busy[task];
  }
  const sorted = Float64Array.from(lengths).sort();
  const [p50, p99, max] = [0.5, 0.99, 1].map((share) => sorted[Math.ceil(sorted.length * share) - 1] ?? 0);
  return { ...row, unknown: tasks.length - lengths.length, idle: row.total - row.busy, p50, p99, max };
}

/** @param {number[]} tasks @param {ReturnType<typeof timesOnThreads>} times */
function framesOf(tasks, { own, lost }) {
  /** @type {(typeof trace.frames[number] & {depth: number, inside: Map<number, number>})[]} */
  const frames = [];
  const [outermost, frameOfTask] = [new Map(), new Int32Array(items.count).fill(NO_ITEM)];
  const frameUnder = (/** @type {number} */ parent, /** @type {number} */ site) => {
    const { depth, inside } = frames[parent] ?? { depth: 0, inside: outermost };
    if (depth >= DEEPEST_FRAME && site !== NO_ITEM) return parent;
    if (!inside.has(site)) {
      inside.set(site, frames.length);
      frames.push({ parent, site, self: 0, calls: 0, depth: depth + 1, inside: new Map() });
    }
    return inside.get(site) ?? parent;
  };
  for (const task of tasks) {
    const unplaced = [];
    let outer = task;
    for (; outer !== NO_ITEM && frameOfTask[outer] === NO_ITEM; outer = items.parent[outer]) unplaced.push(outer);
    let frame = frameOfTask[outer] ?? NO_ITEM;
    for (const inner of unplaced.reverse()) frame = frameOfTask[inner] = frameUnder(frame, labelOf(inner).site);
    frames[frame].self += own[task] - lost[task];
    frames[frame].calls += 1;
    if (lost[task] > 0) frames[frameUnder(frame, NO_ITEM)].self += lost[task];
  }
  return frames;
}

/** @param {Range} range */
function figuresWithin(range) {
  /** @type {number[][]} */
  const bySite = [];
  const onTimeline = new Float64Array(trace.sites.length);
  for (let item = 0; item < items.count; item++) {
    if (!isTask(item)) continue;
    onTimeline[labelOf(item).site] += 1;
    if (items.start[item] < range.to && items.end[item] > range.from) (bySite[labelOf(item).site] ??= []).push(item);
  }
  const times = timesOnThreads(range);
  const wholeRows = new Map(trace.summary.map((row) => [row.site, row]));
  const summary = bySite.filter(Boolean).map((tasks) => {
    const row = siteRowOf(tasks, range, times);
    const { calls = 0, muted = 0 } = wholeRows.get(row.site) ?? {};
    return { ...row, muted, isThinned: Number(calls > onTimeline[row.site]) };
  });
  const lacking = trace.isPartial ? " The timeline lacks some tasks, whose time counts as their callers' here." : "";
  return {
    summary,
    lostTime: summary.reduce((sum, row) => sum + row.lost, 0),
    frames: framesOf(bySite.flat(), times),
    scope: `Within the marked ${formatTime(range.to - range.from)}.${lacking}${sayWhatIsUncovered(range)}`,
  };
}

/** @param {Range} range */
function sayWhatIsUncovered(range) {
  const touches = (/** @type {{from: number, until: number}} */ time) =>
    time.from < range.to && time.until > range.from;
  const lapped = trace.tracks.filter(({ gaps }) => gaps.some(touches)).length;
  const wasOff = trace.processes.some(({ offTimes }) => offTimes.some(touches));
  const causes = [
    ...(lapped > 0 ? [`marks of ${counted(lapped, "thread")} were overwritten`] : []),
    ...(wasOff ? ["recording was off"] : []),
  ];
  return causes.length > 0 ? ` In some of it ${causes.join(" and ")}, so there may have been more calls.` : "";
}

/** Both panels share them. @type {{range: Range, figures: ReturnType<typeof figuresWithin>} | undefined} */
let lastFigures;

/** `scope` says what they cover, and is empty for the whole trace. */
export function currentFigures() {
  const range = followBox.checked ? state.stretch : undefined;
  if (!range) return { summary: trace.summary, lostTime: trace.lostTime, frames: trace.frames, scope: "" };
  if (lastFigures?.range !== range) lastFigures = { range, figures: figuresWithin(range) };
  return lastFigures.figures;
}

/** Also at the start. @param {string} panel @param {() => void} fill */
export function whenFiguresChange(panel, fill) {
  const refresh = () => whenShown(panel, fill);
  whenChanged("stretch", refresh);
  followBox.addEventListener("change", refresh);
  refresh();
}

export function startStretchBar() {
  byId("unmark").addEventListener("click", () => markStretch(undefined));
  whenChanged("stretch", () => {
    byId("stretch").hidden = !state.stretch;
    if (state.stretch) byId("measured").textContent = formatTime(state.stretch.to - state.stretch.from);
  });
}
