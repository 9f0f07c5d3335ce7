// Has speedscope import the JSON that `perfmark/tests/other_readers.rs` saves, and export what it read.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { launch } from "./browser.js";

const browser = await launch();
after(() => browser.close());

test("speedscope nests and closes the slices", async () => {
  const page = await (await browser.newContext({ offline: true })).newPage();
  const warnings = [];
  page.on("console", (message) => /Doing nothing|still open/i.test(message.text()) && warnings.push(message.text()));
  await page.goto(import.meta.resolve("speedscope/dist/release/index.html"));
  await page.setInputFiles("input[type=file]", `${process.env.PAGES}/trace.json`);
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("text=Export")]);
  const { shared, profiles } = JSON.parse(await readFile(await download.path(), "utf8"));

  const name = (event) => shared.frames[event.frame].name.split(" ")[0];
  const nesting = profiles[0].events.map((event) => (event.type === "O" ? `${name(event)}(` : ")")).join("");
  assert.equal(nesting, `open(${"outer(leaf()leaf())".repeat(3)}future()future())`);
  assert.deepEqual(warnings, []);
});
