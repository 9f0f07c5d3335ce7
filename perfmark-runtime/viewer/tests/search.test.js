// The search box.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { details, drawn, onPage, pixels } from "./pages.js";

async function found(page, query) {
  await page.fill("#search", query);
  await page.waitForSelector("#found >> text=/found/");
  return parseInt((await page.innerText("#found")).replaceAll(",", ""));
}

onPage("a key and a value match exactly, also as the summary prints them", "details", async (page) => {
  const [printed] = /user=.*/.exec(await readFile(`${process.env.PAGES}/details.txt`, "utf8"));
  const expected = {
    "id=7": 1,
    "ID=11": 1,
    "id=": 120,
    "id=777": 0,
    [printed]: 1,
    'user="Ann \\"the…': 1,
    "user=Ann": 0,
    '"the first"': 1,
  };
  for (const [query, count] of Object.entries(expected)) assert.equal(await found(page, query), count, query);
});

onPage("outcomes are found", "troubled", async (page) => {
  for (const [query, name] of Object.entries({ cancelled: "dropped", panicked: "dies", unfinished: "open" })) {
    assert.equal(await found(page, query), 1);
    await page.keyboard.press("Enter");
    assert.ok((await details(page)).startsWith(name));
  }
});

onPage("the name of a thread or a counter leads to its track", "threads", async (page) => {
  const top = (await page.locator("#tracks").boundingBox()).y;
  for (const name of ["compaction-33-background", "segments"]) {
    assert.equal(await found(page, name), 1);
    await page.keyboard.press("Enter");
    assert.ok((await drawn(page, new RegExp(name))).y < top + 45);
  }
});

onPage("a match in a folded row is marked", "threads", async (page) => {
  await page.click("#fold");
  const { x, y } = await drawn(page, /^compact .*number=0/);
  const [plain] = await pixels(page, x + 20, y + 10);
  await found(page, "deep number=0");
  assert.equal((await pixels(page, x + 20, y + 10))[0], "#1559d6");
  await found(page, "deep number=10");
  assert.equal((await pixels(page, x + 20, y + 10))[0], plain);
});

onPage("the keys work after a search and after a button", "ordinary", async (page) => {
  await found(page, "submit");
  for (const [key, expected] of [
    ["Enter", /^submit[^]*101/],
    ["Enter", /^submit[^]*102/],
    ["]", /^work[^]*c102/],
  ]) {
    await page.keyboard.press(key);
    assert.match(await details(page), expected);
  }
  await page.keyboard.type("/id=103");
  assert.equal(await page.inputValue("#search"), "id=103");
  await page.keyboard.press("Enter");
  await page.click("#theme");
  await page.keyboard.press("ArrowLeft");
  assert.match(await details(page), /^submit[^]*102/);
});

onPage("the first search of 500,000 tasks lets the page draw meanwhile", "tagged", async (page) => {
  const frames = await page.evaluate(async () => {
    const [box, found] = ["search", "found"].map((id) => document.getElementById(id));
    box.value = "id=499999";
    box.dispatchEvent(new Event("input"));
    let frames = 0;
    for (; !found.textContent.includes("found"); frames++) await new Promise(requestAnimationFrame);
    return frames;
  });
  assert.ok(frames >= 2);
  assert.equal(await page.innerText("#found"), "1 found");
});
