// Lets clients in with a real browser, with script off: node oauth-pages.mjs SETTINGS_JSON. See oauth_pages_test.go.
import assert from "node:assert/strict";
import { launch, press } from "./pages.mjs";

const { executablePath, shots, gateway, key, name, web, local, faulty, unregistered, neighbour } = JSON.parse(process.argv[2]);
const { browser, newTab, look } = await launch(executablePath, shots && `${shots}/oauth`);
const codes = {};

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
  await press(visitor, "tr:has-text('Editor') button");
  assert.match(await look(visitor, "clients-revoked", "Clients"), /Editor is signed out/);
} finally {
  await browser.close();
}
