// The main path through the page, in Firefox. Playwright drives only its own build of that.
import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";
import { nextFrame } from "./browser.js";

test("Firefox draws the page, and takes a search, keys and clicks", async (context) => {
  const browser = await puppeteer.launch({
    browser: "firefox",
    executablePath: process.env.FIREFOX ?? "/usr/bin/firefox-esr",
  });
  context.after(() => browser.close());
  const [page, problems] = [await browser.newPage(), []];
  page.on("pageerror", (error) => problems.push(error));
  await page.setViewport({ width: 1280, height: 720 });
  await page.goto(pathToFileURL(`${process.env.PAGES}/incidents.html`).href);
  await nextFrame(page);
  const text = (selector) => page.$eval(selector, (found) => found.innerText);
  assert.match(await text(".sentence"), /blocked in request > job > query/);
  const countColours = (canvas) =>
    new Set(new Uint32Array(canvas.getContext("2d").getImageData(400, 0, 1, canvas.height).data.buffer)).size;
  assert.ok((await page.$eval("#tracks", countColours)) > 3);

  await page.type("#search", "id=24");
  await page.keyboard.press("Enter");
  await page.keyboard.press("]");
  assert.match(await text("#details"), /^job/);
  await page.keyboard.press("m");
  await page.click("[data-panel=summary]");
  assert.match(await text("#summary"), /^Within the marked[^]*query/);
  await page.click("[data-panel=calls]");
  assert.match(await text("#about-calls"), /^\d+ calls/);
  assert.deepEqual(problems, []);
});
