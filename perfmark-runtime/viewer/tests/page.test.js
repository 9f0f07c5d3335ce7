// Drives the pages that `perfmark/tests/viewer.rs` saves in the folder `PAGES`.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { launch, nextFrame } from "./browser.js";

const browser = await launch();
after(() => browser.close());

/** A test that also fails on any console message, dialog or request. */
function onPage(title, name, drive, options = {}) {
  test(title, async () => {
    const context = await browser.newContext({ viewport: { width: 1300, height: 800 }, offline: true, ...options });
    const [page, problems, url] = [
      await context.newPage(),
      [],
      pathToFileURL(`${process.env.PAGES}/${name}.html`).href,
    ];
    for (const event of ["console", "pageerror", "dialog"])
      page.on(event, (what) => problems.push(what.text?.() ?? what));
    page.on("request", (request) => request.url() !== url && problems.push(request.url()));
    page.setDefaultTimeout(60_000);
    await page.goto(url);
    await nextFrame(page);
    await drive(page);
    await nextFrame(page);
    assert.deepEqual(problems, []);
    await context.close();
  });
}

const details = (page) => page.innerText("#details");
const column = (page, number) => page.locator(`#summary td:nth-child(${number})`).allInnerTexts();

async function picture(page) {
  await nextFrame(page);
  return page.locator("#tracks").evaluate((canvas) => canvas.toDataURL());
}

async function find(page, query) {
  await page.fill("#search", query);
  await page.press("#search", "Enter");
  await page.press("#search", "Escape");
  await nextFrame(page);
}

/** Moves the mouse down from the timeline's top until the tooltip matches. */
async function pointAt(page, pattern, xs) {
  const box = await page.locator("#tracks").boundingBox();
  for (const x of xs) {
    for (let y = box.y + 26; y < box.y + 260; y += 6) {
      await page.mouse.move(x, y);
      if (pattern.test(await page.textContent("#tooltip"))) return { x, y };
    }
  }
  assert.fail(`nothing is shown as ${pattern}`);
}

onPage("a click selects a task, and a click on a link or an arrow follows it", "ordinary", async (page) => {
  const at = await pointAt(page, /^submit.*\nid=102/, [730]);
  await page.mouse.click(at.x, at.y);
  assert.match(await details(page), /submit\s+\S*viewer\.rs:\d+\s+duration[^]*self time[^]*id\s+102/);
  await page.click("#details >> text=work on worker 102");
  assert.match(await details(page), /^work[^]*customer\s+c102[^]*submit on boss/);
  const arrow = await pointAt(
    page,
    /Follow the link to submit/,
    Array.from({ length: 200 }, (_, step) => 180 + 5 * step),
  );
  await page.mouse.click(arrow.x, arrow.y);
  assert.match(await details(page), /^submit/);
});

onPage("keys, wheel, drag and the overview zoom and pan", "ordinary", async (page) => {
  const seen = [await picture(page)];
  const changes = async (act) => {
    await act();
    assert.ok(!seen.includes(await picture(page)), String(act));
    seen.push(await picture(page));
  };
  const dragAlong = async (y, from, to) => {
    await page.mouse.move(from, y);
    await page.mouse.down();
    await page.mouse.move(to, y, { steps: 3 });
    await page.mouse.up();
  };
  await changes(() => page.keyboard.press("w"));
  await changes(() => page.keyboard.press("d"));
  await page.mouse.move(700, 300);
  await changes(() =>
    page.keyboard
      .down("Control")
      .then(() => page.mouse.wheel(0, -100))
      .then(() => page.keyboard.up("Control")),
  );
  await changes(() => page.mouse.wheel(-80, 0));
  await changes(() => dragAlong(300, 700, 800));
  await changes(() => page.keyboard.press("s"));
  await changes(() => page.keyboard.press("a"));
  await page.keyboard.press("0");
  assert.equal(await picture(page), seen[0]);
  await changes(async () => dragAlong((await page.locator("#overview").boundingBox()).y + 10, 300, 500));
});

onPage("search finds names and tag values, and keys follow links", "ordinary", async (page) => {
  for (const [query, found] of [
    ["SUBMIT", "3 found"],
    ["c103", "1 found"],
    ["submit id=101", "1 found"],
    ["absent", "0 found"],
  ]) {
    await page.fill("#search", query);
    assert.equal(await page.innerText("#found"), found);
  }
  await find(page, "c103");
  for (const [key, expected] of [
    ["[", /^submit[^]*103/],
    ["ArrowLeft", /^submit[^]*102/],
    ["]", /^work[^]*c102/],
    ["Escape", /^Select a task/],
  ]) {
    await page.keyboard.press(key);
    assert.match(await details(page), expected);
  }
});

onPage("the summary sorts and jumps to the slowest call; the flame graph zooms", "ordinary", async (page) => {
  await page.click("#summary th >> text=task");
  assert.deepEqual(await column(page, 1), ["leaf", "submit", "work"]);
  await page.click("#summary th >> text=task");
  assert.deepEqual(await column(page, 1), ["work", "submit", "leaf"]);
  await page.click("#summary th >> text=calls");
  assert.deepEqual(await column(page, 2), ["5", "3", "3"]);
  await page.locator("#summary td button", { hasText: "work" }).press("Enter");
  assert.match(await details(page), /c102/);

  await page.click("nav >> text=Waits");
  assert.match(await page.innerText("#waits tbody"), /submit\s+work\s+3/);
  await page.click("nav >> text=Flame graph");
  const work = page.locator("#frames button", { hasText: "work" });
  const narrow = (await work.boundingBox()).width;
  await work.click();
  assert.ok((await work.boundingBox()).width > 1.5 * narrow);
});

onPage("the trace is downloaded, and handed to Perfetto", "ordinary", async (page) => {
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  const bytes = await readFile(await download.path());
  assert.ok(download.suggestedFilename().endsWith(".pftrace") && bytes.includes("worker 102"));

  const standIn = `<script>onmessage = ({ data, source }) =>
    data === "PING" ? source.postMessage("PONG", "*") : (document.title = "got " + data.perfetto.buffer.byteLength)</script>`;
  await page
    .context()
    .route("https://ui.perfetto.dev/", (route) => route.fulfill({ contentType: "text/html", body: standIn }));
  const [perfetto] = await Promise.all([page.waitForEvent("popup"), page.click("#perfetto")]);
  await perfetto.waitForFunction((title) => document.title === title, `got ${bytes.length}`);
});

onPage(
  "the theme follows the system and the button",
  "ordinary",
  async (page) => {
    const isDark = () => page.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 60);
    const dark = await picture(page);
    assert.ok(await isDark());
    await page.click("#theme");
    assert.ok((await picture(page)) !== dark && !(await isDark()));
  },
  { colorScheme: "dark" },
);

onPage("what is lost, cancelled, panicked or unfinished is marked", "troubled", async (page) => {
  assert.match(await page.innerText("#notices"), /marks were lost.*PERFMARK_BUFFER/);
  for (const [name, badge] of [
    ["dropped", "cancelled"],
    ["dies", "panicked"],
    ["open", "unfinished"],
  ]) {
    await find(page, name);
    assert.equal(await page.innerText("#details .badge"), badge);
  }
  assert.ok((await column(page, 1)).includes("(lost)"));
  await page.click("nav >> text=Flame graph");
  assert.equal(await page.locator("#frames button", { hasText: "(lost)" }).count(), 1);
});

onPage("hostile names stay text", "hostile", async (page) => {
  const shown = String.raw`</script><img src=x onerror=alert(1)>"'\u{1}\n\u{202e}&amp;`;
  await find(page, "</script>");
  assert.equal((await details(page)).split(shown).length - 1, 3);
  assert.equal(await page.locator("img, b").count(), 0);
});

onPage("an empty trace says why, and takes every key", "empty", async (page) => {
  assert.match(await page.innerText("#notices"), /The trace is empty/);
  for (const key of ["w", "a", "f", "]", "ArrowDown", "0", "/", "x", "Enter"]) await page.keyboard.press(key);
  await page.mouse.click(600, 200);
});

onPage("a snapshot leads with its reason and opens on the call", "snapshot", async (page) => {
  assert.match(await page.innerText("#notices"), /^Snapshot: slow call took/);
  assert.match(await details(page), /^slow call[^]*id\s+7/);
});

onPage("a large trace is thinned on the timeline but whole in the summary", "large", async (page) => {
  assert.match(await page.innerText("#notices"), /longest 600,000 of 700,000/);
  assert.deepEqual(await column(page, 2), ["700,000"]);
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  const bytes = await readFile(await download.path());
  assert.ok(bytes.includes("this trace has only the longest 600,000") && !bytes.includes("cover them all"));
});
