// Drives the gateway's pages in Chromium, with script off and on a phone's screen.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

// launch starts a browser that reaches only loopback. With a prefix, it saves a picture of each page that is looked at.
export async function launch(executablePath, prefix) {
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP *.test 127.0.0.1, MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });

  async function newTab(context) {
    context ??= await browser.newContext({ javaScriptEnabled: false, ignoreHTTPSErrors: true, viewport: { width: 360, height: 740 } });
    context.setDefaultTimeout(60_000);
    return context.newPage();
  }

  // look checks a page of the gateway, and returns its text.
  async function look(page, title, heading) {
    assert.equal(await page.locator("h1").innerText(), heading, await page.locator("body").innerText());
    assert.equal(await page.locator('main b, main img[onerror], script:not(head > [src$="/static/console.js"])').count(), 0, `markup became an element on ${title}`);
    for (const [width, colorScheme] of prefix ? [[1280, "light"], [360, "dark"]] : []) {
      await page.setViewportSize({ width, height: 740 });
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${prefix}-${title}-${width}.png`, fullPage: true });
    }
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${title} is wider than a phone`);
    return page.locator("main").innerText();
  }

  return { browser, newTab, look };
}

export const press = (page, selector) => Promise.all([page.waitForEvent("load"), page.locator(selector).press("Enter")]);
