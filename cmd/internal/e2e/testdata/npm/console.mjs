// What the scripts that drive the console share. Each is run as: node SCRIPT SETTING_AS_JSON.
import assert from "node:assert/strict";
import axe from "axe-core";
import { chromium } from "playwright-core";

export const setting = JSON.parse(process.argv[2]);
export const root = `${setting.gateway}/_fentaris/console`;

// People's browsers keep whole pages for Back, which Playwright turns off.
const browser = await chromium.launch({
  executablePath: setting.browser,
  ignoreDefaultArgs: ["--disable-back-forward-cache"],
  args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const complaints = [];

// run ends the process, since a call that still waits would keep it alive.
export async function run(steps) {
  try {
    await steps();
    assert.deepEqual(complaints, [], "the browser complained");
  } catch (failure) {
    console.error(failure);
    process.exitCode = 1;
  }
  await browser.close();
  process.exit();
}

export async function open({ script = true, width = 1280 } = {}) {
  const context = await browser.newContext({ javaScriptEnabled: script, viewport: { width, height: 800 }, permissions: ["clipboard-read", "clipboard-write"] });
  context.setDefaultTimeout(60_000);
  context.on("weberror", (failure) => complaints.push(String(failure.error())));
  context.on("console", (message) => /Content Security Policy/.test(message.text()) && complaints.push(message.text()));
  return context.newPage();
}

// signIn goes by way of the identity provider, whose groups give the person their rights.
export async function signIn(email, options) {
  const page = await open(options);
  await page.goto(`${root}/`);
  await page.getByText("Continue with company").click();
  await page.locator("[name=login]").fill(email);
  await page.keyboard.press("Enter");
  await page.waitForURL(`${root}/`);
  return page;
}

// sees waits until the page has some words, in any case.
export const sees = (within, words) =>
  within.getByText(words).filter({ visible: true }).first().waitFor().catch(async () => {
    assert.fail(`${words} is not in: ${await (within.url ? within.locator("body") : within).innerText()}`);
  });

export async function operate(route, body = {}) {
  const response = await fetch(`${setting.gateway}/_fentaris/admin/v1/${route}`, { method: "POST", headers: { Authorization: `Bearer ${setting.adminKey}` }, body: JSON.stringify(body) });
  const answer = await response.json();
  assert.ok(response.ok, answer.message);
  return answer;
}

const looks = setting.pictures
  ? [[1280, "light"], [1280, "dark"], [375, "light"], [375, "dark"]]
  : [[1280, "light"], [375, "dark"]];

// inspect holds a page to what every page must be: accessible, no wider than its screen, and in a person's words.
export async function inspect(page, name) {
  assert.equal(await page.locator("main b, img[onerror], body script").count(), 0, `markup became an element on ${name}`);
  await page.evaluate(axe.source);
  for (const [width, colorScheme] of looks) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    await page.evaluate(() => document.getAnimations().forEach((animation) => animation.finish()));
    await page.evaluate(() => scrollTo(0, 0));
    if (setting.pictures) await page.screenshot({ path: `${setting.pictures}/${name}-${width}-${colorScheme}.png`, fullPage: true, caret: "initial" });
    const { violations } = await page.evaluate(() => axe.run({ resultTypes: ["violations"], preload: false }));
    complaints.push(...violations.map(({ id, nodes }) => `${name}, ${width}, ${colorScheme}: ${id} at ${nodes[0].html} ${nodes[0].failureSummary}`));
    const overflowing = await page.evaluate(() =>
      [...document.querySelectorAll("main *")].find((element) => element.checkVisibility() && element.getBoundingClientRect().right > innerWidth + 0.5)?.outerHTML);
    if (overflowing) complaints.push(`${name} is wider than ${width}: ${overflowing.slice(0, 200)}`);
  }
  const words = await page.locator("main").innerText();
  assert.doesNotMatch(words, /`|\b(EDGE|POLICY|APPROVAL|UPSTREAM|ACCOUNT|RATE)_[A-Z_]+/, `${name} is written for a terminal`);
  await page.setViewportSize({ width: 1280, height: 800 });
}
