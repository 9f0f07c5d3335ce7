// Children and links. Each index is made when it is first asked for.
import { NO_ITEM, items, taskOf, trace } from "./data.js";

/** @typedef {typeof trace.arrows[number]} Arrow */

/** Gives, for a task, the numbers below `count` that belong to it. @param {number} count @param {(index: number) => number} ownerOf */
function indexBy(count, ownerOf) {
  /** Lists that are linked through `next`. @type {{first: Int32Array, next: Int32Array} | undefined} */
  let lists;
  const build = () => {
    const [first, next] = [new Int32Array(items.count).fill(NO_ITEM), new Int32Array(count)];
    for (let index = count - 1; index >= 0; index--) {
      const owner = ownerOf(index);
      if (owner === NO_ITEM) continue;
      next[index] = first[owner];
      first[owner] = index;
    }
    return { first, next };
  };
  return (/** @type {number} */ task) => {
    lists ??= build();
    const found = [];
    for (let index = lists.first[task]; index !== NO_ITEM; index = lists.next[index]) found.push(index);
    return found;
  };
}

const ownedBy = indexBy(items.count, (item) => (items.future[item] === NO_ITEM ? items.parent[item] : NO_ITEM));
const sentBy = indexBy(trace.arrows.length, (index) => taskOf(trace.arrows[index].from));
const receivedBy = indexBy(trace.arrows.length, (index) => taskOf(trace.arrows[index].to));

/** Its tasks and events on any thread, by start. @param {number} task */
export const childrenOf = (task) => ownedBy(task).sort((a, b) => items.start[a] - items.start[b]);

/** The links that an item's task sent or received. @param {number} item */
export function arrowsOf(item) {
  const [sent, received] = [sentBy, receivedBy].map((of) => of(taskOf(item)).map((index) => trace.arrows[index]));
  return { sent: sent.sort((a, b) => a.received - b.received), received };
}

/** @param {Arrow} arrow */
export const waitOf = (arrow) => Math.max(arrow.received - arrow.sent, 0);
