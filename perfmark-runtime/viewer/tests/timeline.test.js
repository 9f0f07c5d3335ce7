// What the timeline draws, and moving about in it.
import assert from "node:assert/strict";
import { nextFrame } from "./browser.js";
import { details, drawn, find, lengthInSight, onPage, pixels, pointAt, texts } from "./pages.js";

const range = (from, to, step) => Array.from({ length: (to - from) / step }, (_, at) => from + at * step);
const threadNames = async (page) => (await texts(page)).filter(({ text }) => text.includes("-background"));
const scrollTop = (page) => page.locator("#timeline").evaluate((timeline) => timeline.scrollTop);

onPage("a click on a task selects it, although arrows cross it", "fan_out", async (page) => {
  const { y } = await drawn(page, /^runner$/);
  let checked = 0;
  for (const x of range(200, 420, 8)) {
    await page.keyboard.press("Escape");
    await page.mouse.move(x, y);
    const [, id] = /^job.*\nid=(\d+)/.exec(await page.textContent("#tooltip")) ?? [];
    const batch = await drawn(page, /^batch/);
    await page.mouse.click(batch.x + 600, batch.y);
    await nextFrame(page);
    await page.mouse.click(x, y);
    if (id) assert.match(await details(page), new RegExp(`^job[^]*id\\s+${id}\\s`));
    checked += Number(Boolean(id));
  }
  assert.ok(checked > 10);
});

onPage("all links are listed with their tags, and one is followed back and forth", "fan_out", async (page) => {
  await find(page, "batch");
  await page.locator("#details >> text=Show 30 more").first().click();
  await page.click("#details >> text=job id=123 on runner");
  assert.equal(await page.locator("#details").evaluate((panel) => panel.scrollTop), 0);
  for (const [key, expected] of [
    ["[", /^batch/],
    ["]", /^job[^]*id\s+123/],
  ]) {
    await page.keyboard.press(key);
    assert.match(await details(page), expected);
  }
});

onPage("a counter keeps small values, and shows a brief dip", "details", async (page) => {
  const ratio = await drawn(page, /^0\.0001 to 0\.0004$/);
  await page.mouse.move(700, ratio.y);
  assert.match(await page.textContent("#tooltip"), /^ratio = 0\.0004/);

  const { y } = await drawn(page, /^-100 to 100$/);
  const dips = [];
  for (const x of range(180, 1260, 2)) {
    await page.mouse.move(x, y);
    if ((await page.textContent("#tooltip")).includes("-100 to 100 near here")) dips.push(x - 1, x, x + 1);
    if (dips.length > 0) break;
  }
  const belowZero = await Promise.all([...dips, 1100].map(async (x) => (await pixels(page, x, y + 2))[0]));
  assert.ok(belowZero.pop() !== "#1559d6" && belowZero.includes("#1559d6"), String(belowZero));
});

onPage("an event's message is drawn beside it", "message", async (page) => {
  assert.ok((await texts(page)).some(({ text }) => text === "WARN  disk is full"));
});

onPage("a caption is cut between whole letters, and is not squeezed", "details", async (page) => {
  const letters = (text) => [...new Intl.Segmenter().segment(text)].map(({ segment }) => segment);
  let cuts = 0;
  for (let step = 0; step < 6; step++) {
    for (const { text, maxWidth } of (await texts(page)).filter(({ text }) => /^👨.*…$/u.test(text))) {
      assert.ok(
        letters(text.slice(0, -1)).every((letter) => /^(👨‍👩‍👧‍👦|[\u3040-\u9fff]|[ -~])$/u.test(letter)),
        text,
      );
      assert.equal(maxWidth, undefined);
      cuts++;
    }
    await page.keyboard.press("w");
  }
  assert.ok(cuts >= 3);
});

onPage("rows, counters and details name their process and thread id", "processes", async (page) => {
  const seen = (await texts(page)).map(({ text }) => text);
  assert.equal(new Set(seen.filter((text) => /^viewer\S* \d+ · tid \d+$/.test(text))).size, 4, seen.join("|"));
  assert.equal(new Set(seen.filter((text) => /^viewer\S* \d+ · 1 to 1$/.test(text))).size, 2);
  await find(page, "work");
  assert.match(await details(page), /thread\s+worker \(viewer\S* \d+ · tid \d+\)/);
});

for (const width of [1280, 500]) {
  const check = async (page) => {
    const names = (await texts(page)).filter(({ text, x }) => x < 20 && /\d+-b/.test(text));
    assert.deepEqual(
      names.slice(0, 2).map(({ text }) => /\d+-b/.exec(text)[0]),
      ["0-b", "1-b"],
    );
  };
  onPage(`like names show where they differ, in ${width} pixels`, "threads", check, {
    viewport: { width, height: 720 },
  });
}

onPage("folding keeps your place, and so does an arrow key after PageDown", "threads", async (page) => {
  await page.focus("#timeline");
  for (let times = 0; times < 3; times++) await page.keyboard.press("PageDown", { delay: 300 });
  const before = await scrollTop(page);
  assert.ok(before > 500);
  await page.keyboard.press("ArrowDown");
  assert.match(await details(page), /^(compact|level|deep)/);
  assert.equal(await scrollTop(page), before);
  await page.keyboard.press("Escape");

  const unfolded = await threadNames(page);
  await page.mouse.click(unfolded[2].x + 5, unfolded[2].y);
  assert.equal((await drawn(page, new RegExp(unfolded[2].text))).y, unfolded[2].y);
  await page.keyboard.press("c");
  const folded = await threadNames(page);
  assert.ok(folded[0].text === unfolded[0].text && folded.length > 1.5 * unfolded.length);
});

onPage("J and K go from track to track, and idle ones can be hidden", "threads", async (page) => {
  for (const key of "jjjk") await page.keyboard.press(key);
  assert.match(await details(page), /thread\s+storage-compaction-1-/);
  for (const key of ["Escape", "c", "h"]) await page.keyboard.press(key);
  await page.locator("#timeline").evaluate((timeline) => (timeline.scrollTop = 0));
  const numbers = (await threadNames(page)).map(({ text }) => Number(/\d+/.exec(text)));
  assert.ok(
    [0, 10, 20, 30].every((number) => numbers.includes(number)),
    String(numbers),
  );
  assert.match(await page.innerText("#idle"), /^3\d hidden$/);
});

onPage("the tooltip is fresh after a scroll", "threads", async (page) => {
  await pointAt(page, /compaction-1-/, [50]);
  await page.mouse.wheel(0, 640);
  await page.waitForSelector("#tooltip >> text=/compaction-1\\d-/");
});

onPage(
  "two fingers zoom",
  "frames",
  async (page) => {
    const [whole, session] = [await lengthInSight(page), await page.context().newCDPSession(page)];
    const touch = (type, xs) =>
      session.send("Input.dispatchTouchEvent", { type, touchPoints: xs.map((x, id) => ({ x, y: 250, id })) });
    await touch("touchStart", [650, 750]);
    for (const apart of [100, 150, 200]) await touch("touchMove", [700 - apart, 700 + apart]);
    await touch("touchEnd", []);
    assert.ok(Math.abs((await lengthInSight(page)) / whole - 0.25) < 0.02);
  },
  { hasTouch: true },
);
