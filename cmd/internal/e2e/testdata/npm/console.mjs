// Uses the console in a real browser, by keyboard: node console.mjs CHROMIUM CONSOLE_URL DEVICE_CODE [SCREENSHOT_DIR].
// It prints the text of each page that it saw, as one JSON object.
import { chromium } from "playwright-core";

const [executablePath, root, code, shots] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
page.setDefaultTimeout(90_000);
const seen = {};

async function look(name) {
  if (await page.locator("main b, main img[onerror], script").count()) throw new Error(`markup became an element on ${name}`);
  seen[name] = await page.locator("main").innerText();
  for (const colorScheme of shots ? ["light", "dark"] : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${shots}/${name}-${colorScheme}.png` });
  }
}

// press reaches a control with the Tab key, and uses it with Enter.
async function press(label) {
  for (let tabs = 0; (await page.evaluate(() => document.activeElement.innerText)) !== label; tabs++) {
    if (tabs > 60) throw new Error(`the Tab key does not reach ${label}`);
    await page.keyboard.press("Tab");
  }
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

try {
  await page.goto(`${root}/verify`);
  await look("sign-in");
  await press("Continue with company");
  await page.locator("input.code").focus();
  await page.keyboard.type(code.toLowerCase());
  await look("verify");
  await press("Continue");
  await look("verify-device");
  await press("Approve");
  await look("verify-done");

  await press("Overview");
  await look("overview");
  await press("Approvals");
  await look("approvals");
  await press("Approve");
  await look("approvals-done");
  for (const title of ["Devices", "Access", "Audit", "History", "Version 1"]) {
    await press(title);
    await look(title.toLowerCase().replace(" 1", ""));
  }
  await press("Sign out");
  await page.goto(`${root}/audit`);
  await look("signed-out");
  console.log(JSON.stringify(seen));
} finally {
  await browser.close();
}
