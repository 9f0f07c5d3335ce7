// Prints how fast a page is: node tests/speed.js PAGE
import { pathToFileURL } from "node:url";
import { launch } from "./browser.js";

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1600, height: 1000 } });
const start = performance.now();
await page.goto(pathToFileURL(process.argv[2]).href, { waitUntil: "commit" });
await page.waitForFunction(() => document.getElementById("tracks")?.width > 300);
console.log(`first picture: ${((performance.now() - start) / 1000).toFixed(2)} s`);
await page.waitForLoadState();

// The time from one frame to the next, while zooming down to nanoseconds.
const frames = await page.evaluate(async () => {
  const [times, frame] = [[], () => new Promise(requestAnimationFrame)];
  await frame();
  for (const letter of "WD".repeat(50)) {
    document.dispatchEvent(new KeyboardEvent("keydown", { code: `Key${letter}`, key: letter }));
    const before = performance.now();
    await frame();
    times.push(performance.now() - before);
  }
  return times.sort((a, b) => a - b);
});
console.log(`a frame: median ${frames[frames.length / 2].toFixed(0)} ms, worst ${frames.at(-1).toFixed(0)} ms`);
await browser.close();
