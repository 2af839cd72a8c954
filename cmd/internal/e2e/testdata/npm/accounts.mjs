// Connects two accounts with a real browser, with script off: node accounts.mjs SETTINGS_JSON. See account_chain_test.go.
import assert from "node:assert/strict";
import { launch, press } from "./pages.mjs";

const { executablePath, shots, link, wikiLink, nearKey, farKey } = JSON.parse(process.argv[2]);
const { browser, newTab, look } = await launch(executablePath, shots && `${shots}/account`);

async function signIn(page, key) {
  await page.fill("input[name=key]", key);
  await press(page, ".primary");
}

try {
  const page = await newTab();
  await page.goto(link);
  await signIn(page, nearKey);
  assert.match(await look(page, "connect", "Connect far"), /The tools of <b>another<\/b> company/);
  await press(page, ".primary");
  assert.notEqual(new URL(page.url()).port, new URL(link).port);
  await signIn(page, farKey);
  assert.match(await look(page, "consent", "Let this client in?"), /Fentaris/);
  await press(page, ".primary");
  await look(page, "connected", "far is connected");

  await page.goto(wikiLink);
  await look(page, "values", "Connect wiki");
  await page.fill("input[type=password]", "typed-good");
  await press(page, ".primary");
  await look(page, "values-stored", "wiki is connected");
  await press(page, "a:has-text('Accounts')");
  assert.equal((await look(page, "list", "Accounts")).match(/Connected/g).length, 2);

  await page.goto(link.replace(/for=.*/, "for=0123456789abcdef"));
  assert.match(await look(page, "someone-else", "Nothing was connected"), /made for someone else/);
} finally {
  await browser.close();
}
