// Getting the trace out of the page: as a file, or into the Perfetto UI.
import { trace } from "./data.js";
import { byId, element, embeddedBytes } from "./dom.js";

const PERFETTO = "https://ui.perfetto.dev";
const PATIENCE_MS = 20_000;

const fileName = () => `${trace.title.replace(/[^\w-]+/g, "_") || "trace"}.pftrace`;

function download() {
  const href = URL.createObjectURL(new Blob([embeddedBytes("pftrace")]));
  element("a", { href, download: fileName() }).click();
  setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
}

/** @param {string} why */
function giveUp(why) {
  byId("notices").append(element("li", {}, [`${why}. Download the trace, and open the file in Perfetto.`]));
}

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
  const answered = (/** @type {MessageEvent} */ event) => {
    if (event.source !== perfetto || event.data !== "PONG") return;
    waiting.abort();
    perfetto.postMessage(
      { perfetto: { buffer: embeddedBytes("pftrace").buffer, title: trace.title, fileName: fileName() } },
      PERFETTO,
    );
  };
  window.addEventListener("message", answered, { signal: waiting.signal });
}

export function startHandoff() {
  byId("download").addEventListener("click", download);
  byId("perfetto").addEventListener("click", openInPerfetto);
}
