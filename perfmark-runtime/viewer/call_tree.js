// The lines of a waterfall: a call's tree across threads and futures, with its critical path.
import { NO_ITEM, isTask, items, lengthOf, taskOf } from "./data.js";
import { arrowsOf, childrenOf } from "./relations.js";

/** More siblings of one name are a group. Its longest, and those with main steps, keep lines of their own. */
const MOST_ALIKE = 3;
/** Opening a group takes so many out of it. */
const OPENED_AT_ONCE = 100;
/** After so many lines, only the way to the main steps is open. */
const USUAL_LINES = 200;

/**
 * One task, or a group of like ones. A closed task and a group stand for all that is inside them too.
 * @typedef {{tasks: number[], depth: number, isGroup: boolean, isClosed: boolean, key: string}} Line
 */

export class CallTree {
  /** @param {number} root @param {import("./explanation.js").Explanation | undefined} explanation */
  constructor(root, explanation) {
    this.root = root;
    this.from = explanation?.from ?? items.start[root];
    this.to = Math.max(this.from + (explanation?.length ?? 0), items.end[root]);
    /** How often the user has opened each line, by its key. @type {Map<string, number>} */
    this.opened = new Map();
    /** A task that only received a link hangs under the sender. @type {Map<number, number>} */
    this.senders = new Map();
    /** Whether each task is the root or inside it, as far as that was asked. @type {Map<number, boolean>} */
    this.owned = new Map([
      [root, true],
      [NO_ITEM, false],
    ]);
    /** Those with main steps, and all above them. */
    this.wanted = new Set([root]);
    for (const { item } of explanation?.mainSteps ?? []) {
      for (const task of this.outwardsFrom(item)) this.wanted.add(task);
    }
  }

  /** @param {number} task */
  isOwn(task) {
    const unknown = [];
    for (; !this.owned.has(task); task = items.parent[task]) unknown.push(task);
    const isOwn = this.owned.get(task) === true;
    for (const inner of unknown) this.owned.set(inner, isOwn);
    return isOwn;
  }

  /** A task on the path that is not the call's own hangs under the task whose link led to it. @param {number} task */
  parentOf(task) {
    if (this.isOwn(task)) return items.parent[task];
    const isSender = (/** @type {number} */ sender) => this.isOwn(sender);
    const sender = arrowsOf(task)
      .received.map(({ from }) => taskOf(from))
      .find(isSender);
    if (sender === undefined && items.parent[task] !== NO_ITEM) return items.parent[task];
    this.senders.set(task, sender ?? this.root);
    return sender ?? this.root;
  }

  /** The task, and those above it as far as the root. @param {number} task */
  *outwardsFrom(task) {
    for (; task !== NO_ITEM && task !== this.root; task = this.senders.get(task) ?? this.parentOf(task)) yield task;
    yield this.root;
  }

  /** Of a task that works for others too, only what it did during the call. @param {number} task */
  tasksUnder(task) {
    if (!this.isOwn(task)) {
      const isDuring = (/** @type {number} */ child) => items.end[child] >= this.from && items.start[child] <= this.to;
      // A reply makes the root's own parent such a task.
      const isElsewhere = (/** @type {number} */ child) => child === this.root || this.senders.has(child);
      return childrenOf(task).filter((child) => isTask(child) && isDuring(child) && !isElsewhere(child));
    }
    for (const receiver of arrowsOf(task).sent.map(({ to }) => taskOf(to))) {
      if (isTask(receiver) && !this.isOwn(receiver) && !this.senders.has(receiver)) this.senders.set(receiver, task);
    }
    const guests = [...this.senders].filter(([, sender]) => sender === task).map(([guest]) => guest);
    return [...childrenOf(task).filter(isTask), ...guests].sort((a, b) => items.start[a] - items.start[b]);
  }

  /** @param {number} parent @param {number[]} tasks @param {number} depth @returns {Line[]} */
  linesOfSiblings(parent, tasks, depth) {
    /** @type {Map<number, number[]>} */
    const byLabel = new Map();
    for (const task of tasks) byLabel.get(items.label[task])?.push(task) ?? byLabel.set(items.label[task], [task]);
    const lines = [...byLabel].flatMap(([label, alike]) => {
      const key = `${parent} ${label}`;
      const longest = alike.reduce((known, task) => (lengthOf(task) > lengthOf(known) ? task : known));
      const opened = alike.length <= MOST_ALIKE ? Infinity : (this.opened.get(key) ?? 0) * OPENED_AT_ONCE;
      const isApart = (/** @type {number} */ task, /** @type {number} */ index) =>
        index < opened || task === longest || this.wanted.has(task);
      const rest = alike.filter((task, index) => !isApart(task, index));
      const apart = alike.filter(isApart).map((task) => ({ tasks: [task], isGroup: false, key: String(task) }));
      return rest.length > 0 ? [...apart, { tasks: rest, isGroup: true, key }] : apart;
    });
    lines.sort((a, b) => items.start[a.tasks[0]] - items.start[b.tasks[0]]);
    return lines.map((line) => ({ ...line, depth, isClosed: line.isGroup }));
  }

  /** From the top down. */
  lines() {
    /** @type {Line[]} */
    const lines = [];
    const toCome = [{ tasks: [this.root], depth: 0, isGroup: false, isClosed: false, key: String(this.root) }];
    for (let line = toCome.pop(); line; line = toCome.pop()) {
      lines.push(line);
      if (line.isGroup) continue;
      const [task] = line.tasks;
      const [inside, isWanted] = [this.tasksUnder(task), this.wanted.has(task) || this.opened.has(line.key)];
      line.isClosed = inside.length > 0 && !isWanted && lines.length + toCome.length > USUAL_LINES;
      if (line.isClosed) continue;
      for (const inner of this.linesOfSiblings(task, inside, line.depth + 1).reverse()) toCome.push(inner);
    }
    return lines;
  }

  /** @param {Line} line */
  open({ key }) {
    this.opened.set(key, (this.opened.get(key) ?? 0) + 1);
  }
}
