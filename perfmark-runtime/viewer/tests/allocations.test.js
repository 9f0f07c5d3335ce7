// Allocations, untraced time and perfmark's own cost.
import assert from "node:assert/strict";
import { details, find, onPage } from "./pages.js";

const rowText = (page, name) => page.locator("#summary tbody tr", { hasText: name }).innerText();

onPage("the summary and the details have what a task allocated", "allocating", async (page) => {
  assert.match(await rowText(page, "inner"), /\s30\s+2.93 KiB/);
  const own = page.locator("#summary tbody tr", { hasText: "outer" }).locator("span", { hasText: "150 B" });
  assert.equal(await own.getAttribute("title"), "with its descendants: 3.08 KiB");
  await find(page, "outer id=3");
  assert.match(await details(page), /allocations\s+5 \(315 B\), its own 2 \(15 B\)/);
});

onPage("the summary has untraced time, shares that add up, and perfmark's own cost", "allocating", async (page) => {
  assert.match(await rowText(page, "(untraced)"), /\s\d+(\.\d+)? ms\s+\d\d\.\d%|100.0%/);
  const shares = (await page.innerText("#summary table")).match(/[\d.]+%/g).map(parseFloat);
  assert.ok(Math.abs(shares.reduce((sum, share) => sum + share) - 100) < 0.3, String(shares));
  assert.match(await page.innerText("#summary"), /perfmark itself took an estimated [\d.]+ .s, [\d.]+% of the run/);
});
