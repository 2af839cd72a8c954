// Does all that the console can do apart from approvals, by keyboard, with script or without.
import assert from "node:assert/strict";
import { inspect, operate, root, run, sees, setting, signIn } from "./console.mjs";

await run(async () => {
  const { script } = setting;
  const page = await signIn("bob@example.com", { script });
  const look = (name) => script && inspect(page, name);

  // reach comes to a control with the Tab key.
  async function reach(label) {
    for (let tabs = 0; (await page.evaluate(() => document.activeElement.innerText)) !== label; tabs++) {
      assert.ok(tabs < 120, `the Tab key does not reach ${label} in: ${await page.locator("body").innerText()}`);
      await page.keyboard.press("Tab");
    }
  }
  const unfold = async (label) => reach(label).then(() => page.keyboard.press("Enter"));
  const press = async (label) => reach(label).then(() => Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]));

  // A reload tells the same state, and does nothing again.
  async function stays(words) {
    await sees(page, words);
    await page.reload();
    await sees(page, words);
    assert.equal(await page.locator("[role=alert]").count(), 0, await page.locator("main").innerText());
  }

  await page.locator("label[for=client-codex]").click();
  await sees(page, `url = "${setting.gateway}/mcp"`);
  if (script) {
    await page.locator(".tab:visible [data-copy]").click();
    await sees(page, "Copied");
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), setting.codex);
  }

  async function enter(code) {
    await page.goto(`${root}/verify`);
    await page.locator("input.code").fill(code.toLowerCase());
    await press("Continue");
  }
  await enter("BBBB-BBBB");
  await sees(page, "No device is waiting with that code");
  await enter(setting.stoppedCode);
  await press("Approve");
  await stays("is approved by bob@example.com, but has not joined");
  await look("verify-stopped");
  await enter(setting.code);
  await stays("Is this your device?");
  await look("verify-device");
  await press("Approve");
  await stays("ThinkPad is approved, and has joined");
  await look("verify-done");

  await press("Open the device");
  await sees(page, "its agent has never connected");
  for (const [name, words] of [["Mac Studio", "already a device named"], ["Zoë’s / laptop?", "ThinkPad is now called Zoë’s / laptop?"]]) {
    await unfold("Rename");
    await page.locator("[name=new_name]").fill(name);
    if (name === "Mac Studio") await look("device-rename");
    await press("Rename device");
    await sees(page, words);
  }
  await unfold("Revoke");
  await press("Revoke device");
  await stays("To enrol it again");
  assert.equal((await operate("devices/get", { name: "Zoë’s / laptop?" })).status, "revoked");
  await press("Devices");
  await sees(page.locator("tr", { hasText: "Zoë’s / laptop?" }), "It was revoked");

  await press("Keys");
  await unfold("Make a key");
  await page.locator("[name=name]").fill("nightly");
  await page.locator("[name=mcp]").selectOption("files");
  await press("Make key");
  const token = await page.locator(".notice pre").innerText();
  await look("keys-made");
  const statusWith = async () => (await fetch(`${setting.gateway}/mcp/files`, { headers: { Authorization: `Bearer ${token}` } })).status;
  assert.notEqual(await statusWith(), 401);
  await stays("Only /mcp/files");
  assert.ok(!(await page.content()).includes(token), "a key is shown once");
  assert.equal(await page.locator("tr", { hasText: "nightly" }).count(), 1);
  await unfold("Revoke");
  await press("Revoke key");
  await sees(page, "The key nightly is revoked");
  assert.equal(await statusWith(), 401);

  await press("Sessions");
  const sessions = async () => (await operate("sessions/list", { user: "bob@example.com" })).length;
  const before = await sessions();
  await press("End");
  await sees(page, "The session has ended");
  await page.reload();
  assert.equal(await sessions(), before - 1);

  await press("Clients");
  await press("Revoke");
  await stays("You have let no client in");

  await press("Sign out");
  await sees(page, "You are signed out");

  // Chromium drops a kept page when a cookie changes, unless that page's own answer had set one.
  await page.goto(`${root}/audit`);
  await page.locator("[name=key]").fill(setting.adminKey);
  await press("Sign in with the key");
  await press("Devices");
  await press("Sign out");
  for (const earlier of ["devices", "audit"]) {
    await page.evaluate(() => history.back());
    await page.waitForURL(new RegExp(`sign-in\\?next=.*${earlier}`), { waitUntil: "commit" });
    await sees(page, "Continue with company");
  }
});
