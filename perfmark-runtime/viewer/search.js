// Finding items by name or tag.
import { NO_ITEM, items, tagsText, trace } from "./data.js";
import { byId } from "./dom.js";
import { formatCount } from "./format.js";
import { announce } from "./state.js";
import { jumpTo, rowsWhere } from "./tracks.js";

export const search = {
  /** The matches by track and row, while there is a query. @type {number[][][] | undefined} */
  rows: undefined,
  /** The matches by start, without the polls of futures. @type {number[]} */
  hits: [],
  current: -1,
};

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
/** @type {string[] | undefined} */
let searchableTags;

/** Every word must be in the name or in a `key=value`. */
function runSearch() {
  const words = searchBox.value.toLowerCase().split(/\s+/).filter(Boolean);
  const hasTags = (/** @type {number} */ item) => items.future[item] !== NO_ITEM || trace.bytes[items.tagsAt[item]] > 0;
  const tags = (searchableTags ??= Array.from({ length: items.count }, (_, item) =>
    hasTags(item) ? tagsText(item).toLowerCase() : "",
  ));
  const missing = trace.labels.map(({ name }) => words.filter((word) => !name.toLowerCase().includes(word)));
  const matches = (/** @type {number} */ item) => missing[items.label[item]].every((word) => tags[item].includes(word));
  search.rows = words.length > 0 ? rowsWhere(matches) : undefined;
  search.hits = (search.rows ?? []).flat(2).filter((item) => items.future[item] === NO_ITEM);
  search.hits.sort((a, b) => items.start[a] - items.start[b]);
  search.current = -1;
  byId("found").textContent = search.rows ? `${formatCount(search.hits.length)} found` : "";
  announce("view");
}

/** @param {number} step */
function goToHit(step) {
  const count = search.hits.length;
  if (count === 0) return;
  search.current = (Math.max(search.current, step > 0 ? -1 : 0) + step + count) % count;
  byId("found").textContent = `${formatCount(search.current + 1)} of ${formatCount(count)}`;
  jumpTo(search.hits[search.current]);
}

export function clearSearch() {
  if (searchBox.value === "") return;
  searchBox.value = "";
  runSearch();
}

export function startSearch() {
  searchBox.addEventListener("input", runSearch);
  searchBox.addEventListener("keydown", (event) => {
    if (event.key === "Enter") goToHit(event.shiftKey ? -1 : 1);
  });
}
