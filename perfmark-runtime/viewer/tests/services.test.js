// A request that crosses two processes.
import assert from "node:assert/strict";
import { details, onPage } from "./pages.js";

onPage("the waterfall goes on in the back end, and the call has its arrow", "both", async (page) => {
  assert.match(await page.innerText(".sentence"), /waited in .*query millis=400, in process back/);
  assert.match(await page.innerText("#waterfall"), /clock skew: by \d+ requests?/);
  const names = (await page.locator("#waterfall td.name").allInnerTexts()).join("\n");
  assert.match(names, /http\.client\.GET.*\/stock\/400.*\n\s*http\.server\.GET \/stock[^]*query millis=400/);
  await page.click("#waterfall td.name >> text=/http.client.*stock.400/");
  assert.match(await details(page), /linked to[^]*http\.server\.GET \/stock.* on back/i);
});
