// The page as a whole: its summary, its download, its theme, and traces that are out of the ordinary.
import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { test } from "node:test";
import { formatTime } from "../format.js";
import { column, details, dragAlong, drawn, find, onPage, picture, pixels, pointAt, texts } from "./pages.js";

onPage("a click selects a task, and a click on a link or an arrow follows it", "ordinary", async (page) => {
  const at = await pointAt(page, /^submit.*\nid=102/, [730]);
  await page.mouse.click(at.x, at.y);
  assert.match(await details(page), /submit\s+\S*viewer\.rs:\d+[^]*duration[^]*self time[^]*id\s+102/);
  await page.click("#details >> text=work customer=c102 on worker 102");
  assert.match(await details(page), /^work[^]*customer\s+c102[^]*submit id=102 on boss/);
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
  await changes(() => dragAlong(page, 300, 700, 800));
  await changes(() => page.keyboard.press("s"));
  await changes(() => page.keyboard.press("a"));
  await page.keyboard.press("0");
  assert.equal(await picture(page), seen[0]);
  await changes(async () => dragAlong(page, (await page.locator("#overview").boundingBox()).y + 10, 300, 500));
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
  assert.equal((await details(page)).split(shown).length - 1, 4);
  assert.equal(await page.locator("img, #details b").count(), 0);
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

onPage("a download that is asked for while the page loads has the whole trace", "ordinary", async (page) => {
  const saved = async (download) => readFile(await (await download).path());
  const [whole] = await Promise.all([saved(page.waitForEvent("download")), page.click("#download")]);
  const html = await readFile(new URL(page.url()));
  const cut = html.length - 200;
  let finish;
  const server = createServer((_, reply) => {
    reply.write(html.subarray(0, cut));
    finish = () => reply.end(html.subarray(cut));
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const slow = await page.context().browser().newPage();
  try {
    await slow.goto(`http://127.0.0.1:${server.address().port}/`, { waitUntil: "commit" });
    await slow.waitForSelector("#summary td");
    const download = slow.waitForEvent("download");
    await slow.click("#download");
    assert.equal(await slow.getAttribute("#download", "aria-busy"), "true");
    finish();
    assert.deepEqual(await saved(download), whole);

    await writeFile(`${process.env.PAGES}/cut.html`, html.subarray(0, cut));
    await slow.goto(page.url().replace("ordinary.html", "cut.html"));
    await slow.click("#download");
    assert.match(await slow.innerText("#notices"), /cut short/);
  } finally {
    await slow.close();
    server.close();
  }
});

onPage("a long name shows its start in the summary", "details", async (page) => {
  const name = page.locator("#summary td button", { hasText: "ConnectionPoolManager" });
  const [own, cell] = [await name.boundingBox(), await name.locator("..").boundingBox()];
  assert.ok(own.width > 200 && own.x + own.width <= cell.x + cell.width - 12, JSON.stringify([own, cell]));
});

onPage("tiny flame frames are reached through their pool", "details", async (page) => {
  await page.click("nav >> text=Flame graph");
  await page.click("#frames .pool");
  await page.click("#frames >> text=speck");
  assert.ok((await page.locator("#frames button", { hasText: "speck" }).boundingBox()).width > 800);
});

onPage("a row of Waits goes to its longest wait", "fan_out", async (page) => {
  await page.click("nav >> text=Waits");
  await page.click("#waits tbody tr");
  assert.match(await details(page), /^job[^]*id\s+129/);
});

onPage("a filter that leaves only links is named as the reason", "filtered", async (page) => {
  assert.match(await page.innerText("#notices"), /the filter switches every site off/);
  await drawn(page, /^link$/);
});

onPage("the theme is remembered", "ordinary", async (page) => {
  await page.click("#theme");
  await page.reload();
  assert.equal(await page.getAttribute("html", "data-theme"), "dark");
});

function contrast(...colours) {
  const linear = (byte) => (byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
  const luminance = (colour) =>
    [...Buffer.from(colour.slice(1), "hex")].reduce(
      (sum, byte, at) => sum + linear(byte) * [0.2126, 0.7152, 0.0722][at],
      0.05,
    );
  return Math.max(...colours.map(luminance)) / Math.min(...colours.map(luminance));
}

for (const colorScheme of ["light", "dark"]) {
  const check = async (page) => {
    for (const query of ["", "hue 3"]) {
      await page.fill("#search", query);
      const captions = (await texts(page)).filter(({ text }) => text.startsWith("hue "));
      assert.equal(captions.length, 12);
      for (const { text, x, y, colour } of captions) {
        const [behind] = await pixels(page, x - 2, y);
        assert.ok(contrast(colour, behind) >= 4.5, `${text}: ${colour} on ${behind}`);
      }
    }
  };
  onPage(`captions have contrast in the ${colorScheme} theme`, "hues", check, { colorScheme });
}

test("times round as the command's do", async () => {
  const lines = (await readFile(`${process.env.PAGES}/times.txt`, "utf8")).trim().split("\n");
  assert.ok(lines.length > 1000);
  for (const line of lines) assert.equal(`${parseInt(line)} ${formatTime(parseInt(line))}`, line);
});

onPage(
  "a narrow window stays usable",
  "incidents",
  async (page) => {
    const overflow = await page.evaluate(() => [
      document.body.scrollWidth - innerWidth,
      document.body.scrollHeight - innerHeight,
    ]);
    assert.deepEqual(overflow, [0, 0]);
    for (const [part, width, height] of [
      ["#timeline", 400, 80],
      ["#waterfall", 400, 100],
      ["#details", 400, 60],
      ["#search", 300, 20],
    ]) {
      const box = await page.locator(part).boundingBox();
      assert.ok(box.width >= width && box.height >= height, `${part}: ${JSON.stringify(box)}`);
    }
    assert.ok((await texts(page)).some(({ text, x }) => /^(request|job|query)/.test(text) && x > 120 && x < 200));
  },
  { viewport: { width: 420, height: 720 } },
);
