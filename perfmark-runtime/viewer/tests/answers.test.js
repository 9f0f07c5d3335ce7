// The waterfall, incidents, stacks, a site's calls, and measuring.
import assert from "node:assert/strict";
import { column, details, dragAlong, drawn, find, lengthInSight, nanosIn, onPage, pointAt } from "./pages.js";

const lineNames = async (page) => (await page.locator("#waterfall td.name").allInnerTexts()).map((name) => name.trim());

onPage("a folder opens on the waterfall of its worst call, all on one screen", "incidents", async (page) => {
  assert.match(await page.innerText(".headline"), /^request id=22 took 4\d\d ms; its median is/);
  assert.match(await page.innerText(".sentence"), /^4\d\d ms of that it was blocked in request > job > query \(median/);
  assert.deepEqual((await lineNames(page)).sort(), ["job", "leaf", "query", "request id=22", "▸ leaf ×19 more"]);
  const query = page.locator("#waterfall tr", { hasText: "query" });
  assert.match(await query.locator(".cause").innerText(), /^blocked 4\d\d ms median [\d.]+ ms/);

  const widths = await query.locator(".step.blocked").evaluateAll((steps) => steps.map((step) => step.offsetWidth));
  assert.ok(Math.max(...widths) > 0.8 * (await query.locator(".bars div").boundingBox()).width);
  const colourOf = (kind) =>
    page
      .locator(`th .step.${kind}`)
      .first()
      .evaluate((step) => getComputedStyle(step).backgroundColor);
  assert.equal(new Set(await Promise.all(["running", "blocked", "queued"].map(colourOf))).size, 3);
  const last = await page.locator("#waterfall tbody tr").last().boundingBox();
  assert.ok(last.y + last.height <= 720);
});

onPage("a line of the waterfall selects its task, and a group opens", "incidents", async (page) => {
  await page.click("#waterfall td.name >> text=query");
  assert.match(await details(page), /^query/);
  assert.match(await page.innerText(".headline"), /^request id=22/);
  await page.click("#waterfall >> text=×19 more");
  assert.equal((await lineNames(page)).filter((name) => name === "leaf").length, 20);
  await page.click("#details >> text=Waterfall");
  assert.match(await page.innerText(".headline"), /^query took/);
});

onPage("a selected task lists its children, and offers its waterfall", "fan_out", async (page) => {
  await find(page, "batch");
  assert.match(await details(page), /children \(130\)\s+[\d.]+ ms\s+job id=0/i);
  await page.click("#details >> text=Waterfall");
  assert.match(await page.innerText("#waterfall"), /^batch took[^]*job ×1\d\d more/);
});

onPage("a call without an explanation still has its tree", "tagged", async (page) => {
  for (let id = 400_000; !/perfmark why --task/.test(await page.innerText("#waterfall")); id++) {
    assert.ok(id < 400_020);
    await page.fill("#search", `id=${id}`);
    await page.press("#search", "Enter");
    await page.waitForSelector(`#details >> text=${id}`);
    await page.click("#details >> text=Waterfall");
  }
  assert.match((await lineNames(page)).join(), /^row id=4000\d\d$/);
});

onPage("incidents are listed worst first, and their notices are one line until opened", "incidents", async (page) => {
  const height = async () => (await page.locator("#notices").boundingBox()).height;
  const closed = await height();
  assert.ok(closed < 85);
  await page.click("#notices >> text=/[3-9] notices on snapshots/");
  assert.ok((await height()) > closed + 50);
  await page.click("#notices >> text=List the incidents");
  const rows = page.locator("#incidents tbody tr");
  assert.match(await rows.first().innerText(), /^4\d\d ms\s+request id=22[^]*blocked in request > job > query/);
  await rows.filter({ hasText: "id=24" }).click();
  assert.match(await details(page), /^request[^]*id\s+24[^]*blocked in request/);
  assert.match(await page.innerText("#incidents tr[aria-current]"), /id=24/);
});

onPage("the scheduler and wakes are shown", "incidents", async (page) => {
  assert.match(await details(page), /ready\s+[\d.]+ .s of its idle time/);
  await page.click("#waterfall td.name >> text=query");
  assert.match(await details(page), /blocked\s+4\d\d ms/);
  await page.click("nav >> text=Summary");
  assert.match(await page.innerText("#summary"), /causes\s+blocked\s+preempted\s+waiting\s+ready/);
});

onPage("a black box opens on what each thread was inside", "black_box", async (page) => {
  assert.ok(await page.isVisible("#stacks"));
  assert.match(await page.innerText("#stacks"), /is inside[^]*serve port=80[^]*flush/);
  await page.click("#stacks >> text=flush");
  assert.match(await details(page), /^flush/);
});

onPage("the slow frame is found by its bar, and by the histogram", "frames", async (page) => {
  await find(page, "id=3");
  await page.click("#details >> text=All its calls");
  assert.match(await page.innerText("#about-calls"), /^300 calls · median/);
  const counts = await page.locator(".bins button").evaluateAll((bins) => bins.map((bin) => parseInt(bin.title)));
  assert.equal(
    counts.reduce((a, b) => a + b),
    300,
  );

  const { x, y, width } = await page.locator("#bars").boundingBox();
  let across = x;
  for (; !/id=211/.test(await page.textContent("#tooltip")); across += 4) {
    assert.ok(across < x + width);
    await page.mouse.move(across, y + 30);
  }
  await page.mouse.click(across, y + 30);
  assert.match(await details(page), /^frame[^]*id\s+211/);

  await page.selectOption("#site", { label: "update" });
  await page.locator(".bins button").last().click();
  assert.match(await details(page), /^update[^]*parent\s+frame id=211/);
});

onPage("a stretch is marked by Shift and a drag, on the ruler, or with M", "frames", async (page) => {
  const { y } = await page.locator("#tracks").boundingBox();
  const measured = async () => nanosIn(await page.innerText("#measured"));
  const perPixel = ((await lengthInSight(page)) * 1.02) / ((await page.locator("#tracks").boundingBox()).width - 176);
  await page.keyboard.down("Shift");
  await dragAlong(page, y + 100, 400, 600);
  await page.keyboard.up("Shift");
  assert.ok(Math.abs((await measured()) / (200 * perPixel) - 1) < 0.02);
  await drawn(page, new RegExp(`^${await page.innerText("#measured")}$`));
  await dragAlong(page, y + 10, 700, 600);
  assert.ok(Math.abs((await measured()) / (100 * perPixel) - 1) < 0.02);

  await find(page, "id=211");
  await page.keyboard.press("m");
  assert.equal(await measured(), nanosIn(await details(page)));
  await page.keyboard.press("Escape");
  assert.ok(!(await page.isVisible("#stretch")));
});

onPage("the summary and the flame graph follow the stretch", "frames", async (page) => {
  await find(page, "id=211");
  await page.keyboard.press("m");
  assert.deepEqual([(await column(page, 1))[0], await column(page, 2)], ["update", ["1", "1", "1"]]);
  await page.click("nav >> text=Flame graph");
  assert.equal(await page.locator("#frames button").first().textContent(), `all  ${await page.innerText("#measured")}`);
  await page.uncheck("#follow");
  await page.click("nav >> text=Summary");
  assert.deepEqual(await column(page, 2), ["300", "300", "300"]);
});

for (const name of ["frames", "troubled", "incidents", "replies"]) {
  onPage(`a stretch over all of ${name} has the figures of the whole`, name, async (page) => {
    await page.click("nav >> text=Summary");
    for (const key of ["Escape", "0"]) await page.keyboard.press(key);
    const table = async () => {
      const rows = await page.locator("#summary table").first().locator("tr").allInnerTexts();
      const [titles, ...cells] = rows.filter((row) => !row.includes("(untraced)")).map((row) => row.split("\t"));
      const isOfBoth = (_, index) => !/self %|est\. self/.test(titles[index]);
      return cells.map((row) => row.filter(isOfBoth).join()).sort();
    };
    const whole = await table();
    await page.keyboard.press("m");
    assert.match(await page.innerText("#summary"), /^Within the marked/);
    assert.deepEqual(await table(), whole);
  });
}

onPage("the overview zooms by wheel and by its edges", "frames", async (page) => {
  const [whole, { y }] = [await lengthInSight(page), await page.locator("#overview").boundingBox()];
  await dragAlong(page, y + 20, 176, 720);
  assert.ok(Math.abs((await lengthInSight(page)) / whole - 0.5) < 0.03);
  await dragAlong(page, y + 20, (await page.locator("#tracks").boundingBox()).width - 2, 990);
  assert.ok(Math.abs((await lengthInSight(page)) / whole - 0.25) < 0.03);
  await page.mouse.move(850, y + 20);
  for (let turn = 0; turn < 25; turn++) await page.mouse.wheel(0, -120);
  assert.ok((await lengthInSight(page)) < whole / 100_000);
  await pointAt(page, /^frame/, [700]);
});

onPage("a reply does not put a call's parent and the call inside each other", "replies", async (page) => {
  await find(page, "answer");
  await page.click("#details >> text=Waterfall");
  assert.deepEqual(await lineNames(page), ["answer", "ask"]);
});

onPage("a stretch in which a recursive future only waits counts it once", "replies", async (page) => {
  await find(page, "pause");
  await page.keyboard.press("m");
  const row = await page.locator("#summary tr", { hasText: "walk" }).innerText();
  assert.equal(row.split("\t")[2].trim(), await page.innerText("#measured"));
});

onPage("a pair, a path with backslashes and a lengthened name are found as they are shown", "replies", async (page) => {
  for (const query of ["pos=(1, 2)", String.raw`path="C:\\Program Files"`, "get (perfmark/tests/viewer.rs"]) {
    await find(page, query);
    assert.match(await details(page), /^get/, query);
    await page.keyboard.press("Escape");
    await page.keyboard.press("Escape");
  }
});

onPage("a stretch of a page that has only the longest calls gives bounds and no percentiles", "large", async (page) => {
  await page.keyboard.press("m");
  assert.match((await column(page, 2))[0], /^>[\d,]+$/);
  assert.deepEqual([(await column(page, 3))[0][0], await column(page, 5)], ["≥", [""]]);
});

onPage("a stretch over overwritten time says so", "troubled", async (page) => {
  await page.keyboard.press("m");
  assert.match(await page.innerText("#summary"), /marks of 1 thread were overwritten/);
});

onPage("the slash leaves the list of sites for the search", "frames", async (page) => {
  await page.click("nav >> text=Calls");
  await page.focus("#site");
  await page.keyboard.press("/");
  assert.equal(await page.evaluate(() => document.activeElement.id), "search");
});
