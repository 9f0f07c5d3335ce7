// The search box, and what it has found.
import { NO_ITEM, items, taskOf } from "./data.js";
import { byId } from "./dom.js";
import { formatCount } from "./format.js";
import { goToLane, jumpTo } from "./navigation.js";
import { parseQuery } from "./query.js";
import { announce } from "./state.js";
import { allLanes, lanes } from "./tracks.js";

/** A search lets the page draw and take keys after so long. */
const SLICE_MS = 12;
const ITEMS_BETWEEN_CHECKS = 1024;

export const search = {
  /** The matches by track and row, while there is a query. @type {number[][][] | undefined} */
  rows: undefined,
  /** The threads and counters that match. @type {Set<import("./tracks.js").AnyLane>} */
  lanes: new Set(),
  /** In the order in which Enter goes through them. @type {(number | import("./tracks.js").AnyLane)[]} */
  hits: [],
  current: -1,
};

export const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
/** Each search has the next number, and gives up once there is a later one. */
let searchNumber = 0;
let latestSearch = Promise.resolve();

/** Undefined if another search has begun meanwhile. @param {(task: number) => boolean} matches */
async function findItems(matches) {
  const [number, rows] = [searchNumber, lanes.map(() => /** @type {number[][]} */ ([]))];
  const tasks = [];
  let pauseAt = performance.now() + SLICE_MS;
  for (let item = 0; item < items.count; item++) {
    if (item % ITEMS_BETWEEN_CHECKS === 0 && performance.now() > pauseAt) {
      byId("found").textContent = "searching…";
      await new Promise((resume) => setTimeout(resume));
      if (number !== searchNumber) return undefined;
      pauseAt = performance.now() + SLICE_MS;
    }
    if (!matches(taskOf(item))) continue;
    (rows[items.track[item]][items.depth[item]] ??= []).push(item);
    if (items.future[item] === NO_ITEM) tasks.push(item);
  }
  return { rows, tasks: tasks.sort((a, b) => items.start[a] - items.start[b]) };
}

async function runSearch() {
  searchNumber++;
  const [query, typed] = [parseQuery(searchBox.value), searchBox.value.trim().toLowerCase()];
  const found = query && (await findItems(query.matchesTask));
  if (query && !found) return;
  // A track of futures has the name of its tasks.
  const named = allLanes.filter(
    (lane) =>
      !("rows" in lane && !lane.threadId) && query?.matchesName(`${lane.name} ${"rows" in lane ? lane.detail : ""}`),
  );
  const [exact, others] = [true, false].map((is) => named.filter(({ name }) => (name.toLowerCase() === typed) === is));
  const hits = [...exact, ...(found?.tasks ?? []), ...others];
  Object.assign(search, { rows: found?.rows, lanes: new Set(named), hits, current: -1 });
  byId("found").textContent = query ? `${formatCount(hits.length)} found` : "";
  announce("view");
}

/** The keys are then the timeline's again. @param {number} step */
export async function goToHit(step) {
  await latestSearch;
  const count = search.hits.length;
  if (count === 0) return;
  search.current = (Math.max(search.current, step > 0 ? -1 : 0) + step + count) % count;
  byId("found").textContent = `${formatCount(search.current + 1)} of ${formatCount(count)}`;
  const hit = search.hits[search.current];
  if (typeof hit === "number") jumpTo(hit);
  else goToLane(hit);
  byId("timeline").focus({ preventScroll: true });
}

/** Returns whether there was a query. */
export function clearSearch() {
  if (searchBox.value === "") return false;
  searchBox.value = "";
  latestSearch = runSearch();
  return true;
}

export function startSearch() {
  searchBox.addEventListener("input", () => (latestSearch = runSearch()));
}
