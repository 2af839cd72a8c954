// Lets clients in with a real browser, with script off: node oauth-pages.mjs SETTINGS_JSON. See oauth_pages_test.go.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const { executablePath, shots, gateway, key, name, web, local, faulty, unregistered, neighbour } = JSON.parse(process.argv[2]);
const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP *.test 127.0.0.1, MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const codes = {};

async function newTab(context) {
  context ??= await browser.newContext({ javaScriptEnabled: false, ignoreHTTPSErrors: true, viewport: { width: 360, height: 740 } });
  context.setDefaultTimeout(60_000);
  return context.newPage();
}

// look checks a page of the gateway on a phone's screen, and returns its text.
async function look(page, title, heading) {
  assert.equal(await page.locator("h1").innerText(), heading, await page.locator("body").innerText());
  assert.equal(await page.locator("main b, main img[onerror], script").count(), 0, `markup became an element on ${title}`);
  for (const [width, colorScheme] of shots ? [[1280, "light"], [360, "dark"]] : []) {
    await page.setViewportSize({ width, height: 740 });
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${shots}/oauth-${title}-${width}.png`, fullPage: true });
  }
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${title} is wider than a phone`);
  return page.locator("main").innerText();
}

const press = (page, selector) => Promise.all([page.waitForEvent("load"), page.locator(selector).press("Enter")]);

async function signInAtCompany(page) {
  await page.fill("input[name=login]", "alice@example.com");
  await press(page, ".primary");
}

// answer returns what the client was told. Its callback has passed that on to another origin.
function answer(page) {
  const at = new URL(page.url());
  assert.equal(at.hostname + at.pathname, "home.test/welcome");
  return Object.fromEntries(at.searchParams);
}

const asking = "Let this client in?";

try {
  // Two tabs are both at the provider before either comes back.
  const first = await newTab();
  const second = await newTab(first.context());
  await first.goto(web);
  assert.ok((await look(first, "sign-in", "Sign in for a client")).includes(name));
  await press(first, ".primary");
  await second.goto(local);
  await press(second, ".primary");
  await signInAtCompany(first);
  await signInAtCompany(second);
  for (const text of [name, "chat.test", "alice@example.com"]) assert.ok((await look(first, "consent-web", asking)).includes(text), text);
  assert.match(await look(second, "consent-loopback", asking), /on this computer/);

  // A page on another port of the same host gets her cookie sent, and here it even has the form's true fields.
  const forger = await newTab(first.context());
  const form = first.locator("form:has(.primary)");
  const copy = new URLSearchParams({ action: gateway + (await form.getAttribute("action")), fields: await form.innerHTML() });
  await forger.goto(`${neighbour}/forge?${copy}`);
  assert.equal(await forger.frameLocator("iframe").locator(".primary").count(), 0, "the consent page can be framed");
  const [refusal] = await Promise.all([forger.waitForResponse((response) => response.request().method() === "POST"), press(forger, ".primary")]);
  assert.equal(refusal.status(), 403);
  assert.equal(new URL(forger.url()).origin, gateway);

  await press(first, ".primary");
  codes.web = answer(first).code;
  await press(second, ".primary");
  codes.local = answer(second).code;

  // She is asked once for a web address, and each time for one on her computer.
  await first.goto(web);
  codes.webAgain = answer(first).code;
  await second.goto(local);
  await look(second, "consent-again", asking);
  await press(second, "button:text-is('Deny')");
  assert.deepEqual([answer(second).error, answer(second).code], ["access_denied", undefined]);

  await first.goto(unregistered);
  await look(first, "unregistered", "The client was not let in");
  await first.goto(faulty);
  await look(first, "faulty", "The client's request is faulty");
  await press(first, ".primary");
  assert.equal(answer(first).error, "invalid_request");

  const keyHolder = await newTab();
  await keyHolder.goto(web);
  await keyHolder.fill("input[name=key]", "wrong");
  await press(keyHolder, "input[name=key]");
  assert.match(await look(keyHolder, "wrong-key", "Sign in for a client"), /not signed in/);
  await keyHolder.fill("input[name=key]", key);
  await press(keyHolder, "input[name=key]");
  assert.match(await look(keyHolder, "consent-key", asking), /kim/);
  await press(keyHolder, ".primary");
  codes.key = answer(keyHolder).code;

  // The test redeems the codes now, so that the console has clients to list.
  assert.equal((await fetch(`${neighbour}/redeem?${new URLSearchParams(codes)}`)).status, 200);

  const visitor = await newTab();
  await visitor.goto(`${gateway.replace("127.0.0.1", "localhost")}/_fentaris/console/clients`);
  await press(visitor, ".primary");
  await signInAtCompany(visitor);
  assert.ok((await look(visitor, "clients", "Clients")).includes(name));
  await press(visitor, "section:has-text('Editor') button");
  assert.match(await look(visitor, "clients-revoked", "Clients"), /Editor is signed out/);
} finally {
  await browser.close();
}
