// Getting the trace out of the page: as a file, or into the Perfetto UI.
import { trace } from "./data.js";
import { byId, element, embeddedBytes } from "./dom.js";
import { addNotice } from "./notices.js";

const PERFETTO = "https://ui.perfetto.dev";
const PATIENCE_MS = 20_000;

const fileName = () => `${trace.title.replace(/[^\w-]+/g, "_") || "trace"}.pftrace`;

/** It stands last in the page, which works before it has all arrived. @type {Promise<unknown>} */
const loaded = new Promise((done) => addEventListener("DOMContentLoaded", done));

/** Undefined if the page's file is cut short. @param {HTMLElement} button */
async function wholeTrace(button) {
  button.ariaBusy = "true";
  await loaded;
  button.ariaBusy = null;
  if (document.getElementById("end")) return embeddedBytes("pftrace");
  addNotice("This page's file is cut short, and has lost its download. Save the page again.");
  return undefined;
}

async function download() {
  const bytes = byId("download").ariaBusy ? undefined : await wholeTrace(byId("download"));
  if (!bytes) return;
  const href = URL.createObjectURL(new Blob([bytes]));
  element("a", { href, download: fileName() }).click();
  setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
}

/** @param {string} why */
const giveUp = (why) => addNotice(`${why}. Download the trace, and open the file in Perfetto.`);

/** Perfetto answers `PING` with `PONG` once it listens, and then takes the bytes as a message. */
function openInPerfetto() {
  const perfetto = window.open(PERFETTO);
  if (!perfetto) return giveUp("The browser opened no window");
  const ping = setInterval(() => perfetto.postMessage("PING", "*"), 100);
  const waiting = new AbortController();
  const timeout = setTimeout(() => {
    waiting.abort();
    giveUp("Perfetto did not answer");
  }, PATIENCE_MS);
  waiting.signal.addEventListener("abort", () => {
    clearInterval(ping);
    clearTimeout(timeout);
  });
  const answered = async (/** @type {MessageEvent} */ event) => {
    if (event.source !== perfetto || event.data !== "PONG") return;
    waiting.abort();
    const buffer = (await wholeTrace(byId("perfetto")))?.buffer;
    if (buffer) perfetto.postMessage({ perfetto: { buffer, title: trace.title, fileName: fileName() } }, PERFETTO);
  };
  window.addEventListener("message", answered, { signal: waiting.signal });
}

export function startHandoff() {
  byId("download").addEventListener("click", download);
  byId("perfetto").addEventListener("click", openInPerfetto);
}
