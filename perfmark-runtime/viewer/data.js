// The trace, as `export/page_data.rs` wrote it. An item is a slice, an instant or a whole future,
// and is known by its number.
import { embeddedBytes } from "./dom.js";
import { printable } from "./format.js";

export const NO_ITEM = -1;
export const FLAG = { outcome: 7, lostStart: 8, lostTags: 16, instant: 32, wholeFuture: 64, lostTime: 128, causes: 256 };
/** The states of a thread that has no CPU, by their numbers. */
export const STATE = { blocked: 1, preempted: 2 };
const OUTCOMES = ["", "unfinished", "cancelled", "panicked", "end unknown"];
export const PANICKED = OUTCOMES.indexOf("panicked");
const UTF8 = new TextDecoder("utf-8", { ignoreBOM: true });

class Reader {
  /** @param {Uint8Array} bytes @param {number} at */
  constructor(bytes, at) {
    this.bytes = bytes;
    this.at = at;
  }

  number() {
    for (let sum = 0, scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      sum += (byte & 127) * scale;
      if (!(byte >= 128)) return sum;
    }
  }

  /** An item or a frame, or `NO_ITEM`. */
  optional() {
    return this.number() - 1;
  }

  /** @param {number} length */
  take(length) {
    return this.bytes.subarray(this.at, (this.at += length));
  }

  text() {
    return printable(UTF8.decode(this.take(this.number())));
  }

  float() {
    return new DataView(this.take(8).slice().buffer).getFloat64(0, true);
  }

  /** @template T @param {() => T} read */
  list(read) {
    return Array.from({ length: this.number() }, read);
  }

  /** @template {string} Key @param {Key[]} keys */
  numbers(...keys) {
    return /** @type {Record<Key, number>} */ (Object.fromEntries(keys.map((key) => [key, this.number()])));
  }
}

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
      detail: input.text(),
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

/** @param {Uint8Array} bytes */
function readTrace(bytes) {
  const input = new Reader(bytes, 0);
  const [title, clock, notices] = [input.text(), input.text(), input.list(() => input.text())];
  const sites = input.list(() => ({ name: input.text(), path: input.text(), location: input.text() }));
  const labels = [
    ...input.list(() => ({ name: input.text(), site: input.number() })),
    { name: input.text(), site: -1 },
  ];
  const lostName = input.text();
  const [keys, since, items] = [input.list(() => input.text()), input.number(), itemColumns(input.number())];
  return {
    bytes,
    title,
    clock,
    notices,
    sites,
    labels,
    lostName,
    keys,
    since,
    items,
    tracks: readTracks(input, items),
    counters: input.list(() => ({
      name: input.text(),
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
    })),
    lostTime: input.number(),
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
    focus: input.optional(),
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

/** @param {number} item */
export const tagsText = (item) =>
  tagsOf(item)
    .map((tag) => tag.join("="))
    .join(" ");

/** What is out of the ordinary about an item. @param {number} item */
export function remarksOf(item) {
  const flags = items.flags[item];
  const lost = flags & FLAG.lostStart ? "start lost" : flags & FLAG.lostTags ? "tags lost" : "";
  return [lost, OUTCOMES[flags & FLAG.outcome]].filter(Boolean);
}

/** The links that an item's task sent or received. @param {number} item */
export function arrowsOf(item) {
  const task = taskOf(item);
  return {
    sent: trace.arrows.filter((arrow) => taskOf(arrow.from) === task).sort((a, b) => a.received - b.received),
    received: trace.arrows.filter((arrow) => taskOf(arrow.to) === task),
  };
}
