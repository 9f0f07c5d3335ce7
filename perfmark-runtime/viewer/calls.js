// The calls of one site: a histogram of their durations, and a bar for each over time.
import {
  NO_ITEM,
  captionOf,
  hasKnownEnd,
  isCutShort,
  isTask,
  items,
  labelOf,
  lengthOf,
  lengthText,
  taskOf,
  trace,
} from "./data.js";
import { byId, canvasById, element, fittedContext } from "./dom.js";
import { counted, formatCount, formatMoment, formatTime } from "./format.js";
import { showTooltip } from "./hover.js";
import { jumpTo } from "./navigation.js";
import { whenShown } from "./panels.js";
import { state, whenChanged } from "./state.js";
import { FONT, REGULAR } from "./text.js";
import { colours } from "./theme.js";

const BINS = 24;
/** Around the bars, for the scales. */
const MARGIN = { left: 62, right: 8, top: 8, bottom: 20 };
/** A click takes the highest bar within so many pixels. */
const CLICK_REACH = 4;
/** In medians. */
const LINEAR_UP_TO = 30;

const siteChoice = /** @type {HTMLSelectElement} */ (byId("site"));

/** @param {number} site */
function callsOf(site) {
  /** @type {number[]} */
  const all = [];
  for (let item = 0; item < items.count; item++) if (labelOf(item).site === site && isTask(item)) all.push(item);
  const row = trace.summary.find((row) => row.site === site);
  const extreme = (/** @type {(a: number, b: number) => number} */ pick, /** @type {(item: number) => number} */ of) =>
    all.reduce((known, item) => pick(known, of(item)), all.length > 0 ? of(all[0]) : 0);
  const [from, to] = [extreme(Math.min, (item) => items.start[item]), extreme(Math.max, (item) => items.end[item])];
  return { site, row, all, from, to, shortest: extreme(Math.min, lengthOf), longest: extreme(Math.max, lengthOf) };
}

/** @type {ReturnType<typeof callsOf> | undefined} */
let shownCalls;
/** For each pixel across, the longest call there. */
let barsByPixel = new Int32Array();

/** The bins grow by one factor, since slow calls are few and far out. @param {ReturnType<typeof callsOf>} calls */
function showHistogram({ all, shortest, longest }) {
  const least = Math.max(shortest, 1);
  const edge = (/** @type {number} */ bin) => least * Math.max(longest / least, 1) ** (bin / BINS);
  const bins = Array.from({ length: BINS }, () => ({ count: 0, longest: NO_ITEM }));
  for (const item of all.filter(hasKnownEnd)) {
    const share = Math.log(Math.max(lengthOf(item), least) / least) / Math.log(longest / least) || 0;
    const bin = bins[Math.min(Math.floor(share * BINS), BINS - 1)];
    if (bin.count++ === 0 || lengthOf(item) > lengthOf(bin.longest)) bin.longest = item;
  }
  const most = Math.max(...bins.map(({ count }) => count), 1);
  const buttons = bins.map(({ count, longest }, bin) => {
    const title = `${counted(count, "call")} of ${formatTime(edge(bin))} to ${formatTime(edge(bin + 1))}`;
    const button = element("button", {
      title,
      ariaLabel: title,
      disabled: count === 0,
      onclick: () => jumpTo(longest),
    });
    button.style.setProperty("--height", count > 0 ? `max(${(count / most) * 100}%, 3px)` : "0px");
    return button;
  });
  const scale = [0, BINS / 2, BINS].map((bin) => element("span", {}, [formatTime(edge(bin))]));
  byId("histogram").replaceChildren(
    element("div", { className: "bins" }, buttons),
    element("div", { className: "scale" }, scale),
  );
}

/** @param {ReturnType<typeof callsOf>} calls @param {number} width */
function placeBars({ all, from, to }, width) {
  const bars = new Int32Array(width).fill(NO_ITEM);
  const xOf = (/** @type {number} */ time) => Math.floor(((time - from) / (to - from || 1)) * (width - 2));
  // A bar stands at its call's start, and is narrow enough to hide no other.
  const thickness = Math.max(Math.min(Math.floor(width / all.length / 2), 8), 1);
  for (const item of all) {
    const left = xOf(items.start[item]);
    for (let x = left; x < Math.min(left + thickness, width); x++) {
      if (bars[x] === NO_ITEM || lengthOf(item) > lengthOf(bars[x])) bars[x] = item;
    }
  }
  return bars;
}

function drawBars() {
  const canvas = canvasById("bars");
  if (!shownCalls || canvas.clientWidth <= MARGIN.left + MARGIN.right) return;
  const { row, from, to, shortest, longest } = shownCalls;
  const median = row && row.calls > row.unknown ? row.p50 : undefined;
  // One outlier would flatten all other bars.
  const isLogarithmic = longest > LINEAR_UP_TO * Math.max(median ?? longest, 1);
  const floor = Math.max(shortest, 1) / 2;
  const scaled = (/** @type {number} */ length) => (isLogarithmic ? Math.log(Math.max(length / floor, 1)) : length);
  const [pen, width] = [fittedContext(canvas), canvas.clientWidth - MARGIN.left - MARGIN.right];
  const base = canvas.clientHeight - MARGIN.bottom;
  const yOf = (/** @type {number} */ length) =>
    base - Math.max((scaled(length) / (scaled(longest) || 1)) * (base - MARGIN.top), 1);
  if (barsByPixel.length !== width) barsByPixel = placeBars(shownCalls, width);
  pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  pen.translate(MARGIN.left, 0);
  barsByPixel.forEach((item, x) => {
    if (item === NO_ITEM) return;
    const isSelected = state.selected !== NO_ITEM && item === taskOf(state.selected);
    pen.fillStyle = isSelected ? colours.text : isCutShort(item) ? colours.warning : colours.accent;
    pen.fillRect(x - Number(isSelected), yOf(lengthOf(item)), isSelected ? 3 : 1, base - yOf(lengthOf(item)));
  });
  Object.assign(pen, { fillStyle: colours.muted, font: FONT, textBaseline: "middle" });
  const label = (/** @type {string} */ text, /** @type {number} */ right, /** @type {number} */ y) =>
    pen.fillText(text, right - REGULAR.widthOf(text), y);
  label(formatTime(longest), -6, MARGIN.top);
  if (isLogarithmic) label("log scale", -6, base + 11);
  if (median !== undefined) {
    if (yOf(median) > MARGIN.top + 14) label("median", -6, yOf(median));
    for (let x = 0; x < width; x += 6) pen.fillRect(x, yOf(median), 3, 1);
  }
  const step = Math.max((to - from) / 100, 1);
  pen.fillText(formatMoment(from, step), 0, base + 11);
  label(formatMoment(to, step), width, base + 11);
}

/** @param {MouseEvent} event */
function callAt({ offsetX }) {
  const x = Math.round(offsetX - MARGIN.left);
  const within = (/** @type {number} */ reach) =>
    [...barsByPixel.subarray(Math.max(x - reach, 0), Math.max(x + reach + 1, 0))].filter((item) => item !== NO_ITEM);
  const [near, [exact]] = [within(CLICK_REACH).sort((a, b) => lengthOf(b) - lengthOf(a)), within(0)];
  return exact !== undefined && lengthOf(exact) > lengthOf(near[0]) / 2 ? exact : (near[0] ?? NO_ITEM);
}

/** @param {number} site */
function showCalls(site) {
  if (shownCalls?.site !== site) {
    [shownCalls, barsByPixel] = [callsOf(site), new Int32Array()];
    const { row, all } = shownCalls;
    const spread =
      row && row.calls > row.unknown ? [`median ${formatTime(row.p50)}`, `p99 ${formatTime(row.p99)}`] : [];
    const lacking =
      row && row.calls > all.length && `only ${formatCount(all.length)} are on the timeline, and drawn here`;
    const open = all.some(isCutShort) && "the amber ones took longer than shown";
    byId("about-calls").textContent = [counted(row?.calls ?? all.length, "call"), ...spread, lacking, open]
      .filter(Boolean)
      .join(" · ");
    siteChoice.value = String(site);
    showTooltip("");
    showHistogram(shownCalls);
  }
  drawBars();
}

export function startCalls() {
  const canvas = canvasById("bars");
  for (const { site } of trace.summary) siteChoice.add(new Option(trace.sites[site].name, String(site)));
  siteChoice.addEventListener("change", () => showCalls(Number(siteChoice.value)));
  const showSelection = () => {
    const isOfTask = state.selected !== NO_ITEM && isTask(taskOf(state.selected));
    const site = isOfTask ? labelOf(state.selected).site : (shownCalls?.site ?? trace.summary[0]?.site);
    if (site !== undefined) whenShown("calls", () => showCalls(site));
  };
  whenChanged("selection", showSelection);
  showSelection();
  new ResizeObserver(drawBars).observe(canvas);
  new MutationObserver(drawBars).observe(document.documentElement, { attributeFilter: ["data-theme"] });
  canvas.addEventListener("click", (event) => jumpTo(callAt(event)));
  canvas.addEventListener("pointerleave", () => showTooltip(""));
  canvas.addEventListener("pointermove", (event) => {
    const item = callAt(event);
    canvas.style.cursor = item === NO_ITEM ? "" : "pointer";
    showTooltip(item === NO_ITEM ? "" : `${captionOf(item)}\n${lengthText(item)}`, event);
  });
}
