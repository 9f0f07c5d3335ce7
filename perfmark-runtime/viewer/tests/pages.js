// Opens the pages that `perfmark/tests/viewer.rs` saves in the folder `PAGES`.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { launch, nextFrame } from "./browser.js";

const browser = await launch();
after(() => browser.close());

/** Runs in the page. It keeps the text of the timeline's last picture, and where that stands. */
function noteCanvasText() {
  const pen = CanvasRenderingContext2D.prototype;
  const { fillText, setTransform } = pen;
  pen.setTransform = function (...values) {
    if (this.canvas.id) this.canvas.texts = [];
    setTransform.apply(this, values);
  };
  pen.fillText = function (text, x, y, maxWidth) {
    const [{ e, f }, box] = [this.getTransform(), this.canvas.getBoundingClientRect()];
    const { width } = this.measureText(text);
    const colour = this.fillStyle;
    if (text) this.canvas.texts?.push({ text, x: box.x + x + e, y: box.y + y + f, width, maxWidth, colour });
    fillText.call(this, text, x, y, maxWidth);
  };
}

/** A test that also fails on any console message, dialog or request. */
export function onPage(title, name, drive, options = {}) {
  test(title, async () => {
    const context = await browser.newContext({ viewport: { width: 1280, height: 720 }, offline: true, ...options });
    const [page, problems, url] = [
      await context.newPage(),
      [],
      pathToFileURL(`${process.env.PAGES}/${name}.html`).href,
    ];
    for (const event of ["console", "pageerror", "dialog"])
      page.on(event, (what) => problems.push(what.text?.() ?? what));
    page.on("request", (request) => request.url() !== url && problems.push(request.url()));
    page.setDefaultTimeout(20_000);
    await page.addInitScript(noteCanvasText);
    await page.goto(url);
    await nextFrame(page);
    await drive(page);
    await nextFrame(page);
    assert.deepEqual(problems, []);
    await context.close();
  });
}

export const details = (page) => page.innerText("#details");
/** Of the sites, and of lost time. */
export const column = (page, number) =>
  page.locator("#summary tr", { hasNotText: "(untraced)" }).locator(`td:nth-child(${number})`).allInnerTexts();

export async function picture(page) {
  await nextFrame(page);
  return page.locator("#tracks").evaluate((canvas) => canvas.toDataURL());
}

export async function find(page, query) {
  await page.fill("#search", query);
  await page.press("#search", "Enter");
  await page.press("#search", "Escape");
  await nextFrame(page);
}

/** Moves the mouse down from the timeline's top until the tooltip matches. */
export async function pointAt(page, pattern, xs) {
  const box = await page.locator("#tracks").boundingBox();
  for (const x of xs) {
    for (let y = box.y + 26; y < box.y + 260; y += 6) {
      await page.mouse.move(x, y);
      if (pattern.test(await page.textContent("#tooltip"))) return { x, y };
    }
  }
  assert.fail(`nothing is shown as ${pattern}`);
}

export async function texts(page, canvas = "#tracks") {
  await nextFrame(page);
  return page.locator(canvas).evaluate((canvas) => canvas.texts);
}

/** The first text on the timeline that matches. */
export async function drawn(page, pattern) {
  const all = await texts(page);
  const found = all.find(({ text }) => pattern.test(text));
  return found ?? assert.fail(`${pattern} is not among ${all.map(({ text }) => text).join(" | ")}`);
}

export async function dragAlong(page, y, from, to) {
  await page.mouse.move(from, y);
  await page.mouse.down();
  await page.mouse.move(to, y, { steps: 3 });
  await page.mouse.up();
}

export function nanosIn(text) {
  const [, number, unit] = /([\d.]+) (ns|µs|ms|s)\b/.exec(text);
  return number * { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 }[unit];
}

export const lengthInSight = async (page) => nanosIn((await texts(page, "#overview"))[0].text);

/** The colours of a column of the timeline's pixels, from one height on the screen to another. */
export async function pixels(page, x, from, to = from + 1) {
  await nextFrame(page);
  const read = (canvas, [x, from, to]) => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    return [...copy.getImageData(x, from - canvas.getBoundingClientRect().y, 1, to - from).data];
  };
  const bytes = await page.locator("#tracks").evaluate(read, [x, from, to]);
  const hex = (at) => `#${Buffer.from(bytes.slice(4 * at, 4 * at + 3)).toString("hex")}`;
  return Array.from({ length: bytes.length / 4 }, (_, at) => hex(at));
}
