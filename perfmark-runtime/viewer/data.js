// The trace, as `export/page_data` wrote it. An item is a slice, an instant or a whole future,
// and is known by its number.
import { embeddedBytes } from "./dom.js";
import { formatTime } from "./format.js";
import { Reader } from "./reader.js";

export const NO_ITEM = -1;
export const FLAG = {
  outcome: 7,
  lostStart: 8,
  lostTags: 16,
  instant: 32,
  wholeFuture: 64,
  lostTime: 128,
  causes: 256,
};
/** The states of a thread that has no CPU, by their numbers. */
export const STATE = { blocked: 1, preempted: 2 };
const OUTCOMES = ["", "unfinished", "cancelled", "panicked", "end unknown"];
export const PANICKED = OUTCOMES.indexOf("panicked");
const OPEN_OUTCOMES = [OUTCOMES.indexOf("unfinished"), OUTCOMES.indexOf("end unknown")];

/** @param {number} count */
function itemColumns(count) {
  const [start, end, self, lost, polls, busy] = Array.from({ length: 6 }, () => new Float64Array(count));
  const [track, depth, label, flags, parent, future] = Array.from({ length: 6 }, () => new Int32Array(count));
  const [causesAt, tagsAt] = [new Int32Array(count), new Int32Array(count)];
  return { count, start, end, self, lost, polls, busy, track, depth, label, flags, parent, future, causesAt, tagsAt };
}

/** `ready` is negative if it is not known. @param {Reader} input */
function readCauses(input) {
  return { ...input.numbers("blocked", "preempted"), ready: input.optional(), waker: input.optional() };
}

/** @param {Reader} input @param {ReturnType<typeof itemColumns>} items */
function readTracks(input, items) {
  let [item, track] = [0, 0];
  return input.list(() => {
    const about = {
      name: input.text(),
      process: input.number(),
      /** Empty for a track of futures. */
      threadId: input.text(),
      gaps: input.list(() => input.numbers("from", "until")),
      stretches: input.list(() => input.numbers("from", "until", "state")),
      first: item,
    };
    for (let left = input.number(), time = 0; left > 0; left--, item++) {
      items.track[item] = track;
      items.start[item] = time += input.number();
      items.end[item] = time + input.number();
      items.depth[item] = input.number();
      items.label[item] = input.number();
      items.flags[item] = input.number();
      items.parent[item] = input.optional();
      items.future[item] = input.optional();
      items.self[item] = input.number();
      items.polls[item] = input.number();
      items.busy[item] = items.flags[item] & FLAG.wholeFuture ? input.number() : items.end[item] - time;
      items.lost[item] = items.flags[item] & FLAG.lostTime ? input.number() : 0;
      // Causes and tags are decoded only when they are asked for.
      items.causesAt[item] = input.at;
      if (items.flags[item] & FLAG.causes) readCauses(input);
      items.tagsAt[item] = input.at;
      for (let tags = input.number(); tags > 0; tags--) {
        input.number();
        const length = input.number();
        input.at += length;
      }
    }
    track++;
    return { ...about, end: item };
  });
}

/** For each explained task, where its explanation begins. @param {Reader} input */
function skipExplanations(input) {
  /** @type {Map<number, number>} */
  const places = new Map();
  for (let item = input.optional(); item !== NO_ITEM; item = input.optional()) {
    const length = input.number();
    places.set(item, input.at);
    input.at += length;
  }
  return places;
}

/** @param {Uint8Array} bytes */
function readTrace(bytes) {
  const input = new Reader(bytes, 0);
  const processes = input.list(() => ({
    program: input.text(),
    pid: input.number(),
    offTimes: input.list(() => input.numbers("from", "until")),
  }));
  const [clock, notices] = [input.text(), input.list(() => input.text())];
  const [reasons, isPartial] = [input.number(), input.number() > 0];
  const sites = input.list(() => ({ name: input.text(), path: input.text(), location: input.text() }));
  const labels = [
    ...input.list(() => ({ name: input.text(), site: input.number() })),
    { name: input.text(), site: -1 },
  ];
  const [lostName, noTaskName, untracedName] = [input.text(), input.text(), input.text()];
  const [keys, since, items] = [input.list(() => input.text()), input.number(), itemColumns(input.number())];
  return {
    bytes,
    processes,
    title: [...new Set(processes.map(({ program }) => program))].join(", ") || "perfmark",
    clock,
    notices,
    /** So many notices come first, and say why snapshots were taken. */
    reasons,
    /** Whether the summary has tasks that the timeline lacks. */
    isPartial,
    sites,
    labels,
    lostName,
    noTaskName,
    untracedName,
    keys,
    since,
    items,
    tracks: readTracks(input, items),
    counters: input.list(() => ({
      name: input.text(),
      process: input.number(),
      points: input.list(() => ({ time: input.number(), value: input.float() })),
    })),
    arrows: input.list(() => ({
      from: input.number(),
      sent: input.number(),
      to: input.number(),
      received: input.number(),
    })),
    summary: input.list(() => ({
      site: input.number(),
      slowest: input.optional(),
      ...input.numbers("calls", "partial", "unknown", "polls", "errors", "panics", "cancelled"),
      ...input.numbers("total", "self", "lost", "busy", "idle", "p50", "p99", "max"),
      /** Its self time without perfmark's own cost, or negative. */
      estimate: input.optional(),
      ...input.numbers("tooShort", "muted", "allAllocs", "allBytes", "allocs", "bytes"),
      /** Only in a stretch: the page lacks some of its calls, and has kept the longest. */
      isThinned: 0,
    })),
    lostTime: input.number(),
    untracedTime: input.number(),
    overhead: { sentence: input.text(), percent: input.number() },
    waits: input.list(() => ({
      from: input.text(),
      to: input.text(),
      ...input.numbers("count", "total", "p50", "p99", "max"),
    })),
    causes: input.list(() => ({ name: input.text(), ...input.numbers("blocked", "preempted", "waiting", "ready") })),
    remarksOnCauses: input.list(() => input.text()),
    frames: input.list(() => ({
      parent: input.optional(),
      site: input.optional(),
      self: input.number(),
      calls: input.number(),
    })),
    explanations: skipExplanations(input),
    noticesOfExplanations: input.list(() => input.text()),
    incidents: input.list(() => ({
      ...input.numbers("time", "process"),
      took: input.optional(),
      item: input.optional(),
      reason: input.text(),
    })),
    /** The task of the worst incident. */
    focus: input.optional(),
    isBlackBox: input.number() > 0,
    stacks: input.list(() => ({ line: input.text(), item: input.optional() })),
    countsAllocations: input.number() > 0,
    /** What each task allocated itself. */
    allocations: new Map(input.list(() => /** @type {const} */ ([input.optional(), input.numbers("count", "bytes")]))),
  };
}

export const trace = readTrace(embeddedBytes("data"));
export const items = trace.items;

const ranks = new Map(trace.summary.map((row, rank) => [row.site, rank]));

const HUES = [212, 95, 272, 38, 172, 322, 58, 240, 140, 20, 192, 296];

/** The sites with the most self time get the most distinct hues. Red is kept for panics. @param {number} site */
export const hueOf = (site) => HUES[(ranks.get(site) ?? 0) % HUES.length];

/** The whole future if the item is one of its polls. @param {number} item */
export const taskOf = (item) => (items.future[item] === NO_ITEM ? item : items.future[item]);

/** @param {number} item */
export const labelOf = (item) => trace.labels[items.label[item]];

/** What an item waited for, if that was recorded. @param {number} item */
export const causesOf = (item) =>
  items.flags[item] & FLAG.causes ? readCauses(new Reader(trace.bytes, items.causesAt[item])) : undefined;

/** @param {number} item @returns {[string, string][]} */
export function tagsOf(item) {
  const input = new Reader(trace.bytes, items.tagsAt[taskOf(item)]);
  return input.list(() => [trace.keys[input.number()], input.text()]);
}

/** As in the command's output, a value with spaces has quotes. @param {number} item */
export const tagsText = (item) =>
  tagsOf(item)
    .map(([key, value]) => (value.includes(" ") ? `${key}="${value.replace(/["\\]/g, "\\$&")}"` : `${key}=${value}`))
    .join(" ");

/** What an event from `tracing` or `log` says. @param {number} item */
export const messageOf = (item) =>
  items.flags[item] & FLAG.instant ? tagsOf(item).find(([key]) => key === "message")?.[1] : undefined;

/** Its name and tags. @param {number} item */
export const captionOf = (item) => `${labelOf(item).name} ${tagsText(item)}`.trimEnd();

/** @param {number} item */
export const lengthOf = (item) => items.end[item] - items.start[item];

/** Whether it is a whole call: no poll of a longer one, and no instant. @param {number} item */
export const isTask = (item) => items.future[item] === NO_ITEM && !(items.flags[item] & FLAG.instant);

/** Whether it took longer than the trace shows. @param {number} item */
export const isCutShort = (item) =>
  (items.flags[item] & FLAG.lostStart) > 0 || OPEN_OUTCOMES.includes(items.flags[item] & FLAG.outcome);

/** @param {number} item */
export const hasKnownEnd = (item) => OUTCOMES[items.flags[item] & FLAG.outcome] !== "end unknown";

/** Its duration, marked if that is a bound. @param {number} item */
export const lengthText = (item) => `${isCutShort(item) ? "≥ " : ""}${formatTime(lengthOf(item))}`;

/** Empty if there is only one. @param {number} process */
export function processText(process) {
  const { program, pid } = trace.processes[process];
  return trace.processes.length > 1 ? `${program} ${pid}` : "";
}

/** What tells a track from others of its name. @param {{process: number, threadId: string}} track */
export const trackDetail = ({ process, threadId }) =>
  [processText(process), threadId || "async"].filter(Boolean).join(" · ");

/** Where an item ran. @param {number} item */
export function placeOf(item) {
  const track = trace.tracks[items.track[item]];
  return track.threadId ? `${track.name} (${trackDetail(track)})` : processText(track.process);
}

/** What is out of the ordinary about an item. @param {number} item */
export function remarksOf(item) {
  const flags = items.flags[item];
  const lost = flags & FLAG.lostStart ? "start lost" : flags & FLAG.lostTags ? "tags lost" : "";
  return [lost, OUTCOMES[flags & FLAG.outcome]].filter(Boolean);
}
