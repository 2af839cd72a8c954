// Approves and denies calls as hasty people do.
import assert from "node:assert/strict";
import { inspect, operate, root, run, sees, setting, signIn } from "./console.mjs";

const waiting = () => operate("approvals/list");

// call starts one of bob's, and returns when it waits.
async function call(path, content = "text", more = {}) {
  const before = (await waiting()).map(({ id }) => id);
  const _meta = { "io.modelcontextprotocol/protocolVersion": setting.era, "io.modelcontextprotocol/clientCapabilities": {} };
  const answer = fetch(`${setting.gateway}/mcp`, {
    method: "POST",
    headers: {
      Authorization: `Bearer ${setting.callerKey}`, "Content-Type": "application/json", Accept: "application/json, text/event-stream",
      "Mcp-Protocol-Version": setting.era, "Mcp-Method": "tools/call", "Mcp-Name": "files__write_file",
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: path, method: "tools/call", params: { name: "files__write_file", arguments: { path, content, ...more }, _meta } }),
  }).then((response) => response.text());
  for (;;) {
    const found = (await waiting()).find(({ id }) => !before.includes(id));
    if (found) return { id: found.id, answer };
    assert.equal(await Promise.race([answer, new Promise((resolve) => setTimeout(resolve, 20))]), undefined);
  }
}

const card = (page, { id }) => page.locator(`#call-${id}`);
const button = (page, which, name) => card(page, which).getByRole("button", { name });
const stillWaits = async ({ id }) => (await waiting()).some((other) => other.id === id);

await run(async () => {
  const [carol, erin] = [await signIn("carol@example.com"), await signIn("erin@example.com", { script: false, width: 375 })];

  // The count is live on every page, and so is the queue.
  const first = await call("first.txt");
  await carol.waitForFunction(() => document.title.startsWith("(1) "));
  await carol.locator("#menu a", { hasText: "Approvals 1" }).click();

  // A button that has just appeared takes no click, since that was aimed at something else.
  await carol.locator("#queue").evaluate((queue) => {
    window.clickable = new Promise((resolve) => new MutationObserver(() => resolve(getComputedStyle(queue.lastElementChild.querySelector("button")).pointerEvents)).observe(queue, { childList: true }));
  });
  const second = await call("second.txt");
  assert.equal(await carol.evaluate(() => window.clickable), "none");
  assert.match(await carol.title(), /^\(2\) Approvals/);

  // A double click decides one call, however slow it is, and nothing moves.
  const places = async () => [await card(carol, first).boundingBox(), await button(carol, second, "Approve").boundingBox()];
  const before = await places();
  await button(carol, first, "Approve").dblclick();
  await sees(card(carol, first), "Approved by carol@example.com. The call ran.");
  await carol.mouse.down().then(() => carol.mouse.up());
  assert.deepEqual(await places(), before);
  assert.doesNotMatch(await first.answer, /isError":true/);
  assert.ok(await stillWaits(second));

  // The same without script, on a phone.
  const third = await call("third.txt");
  await erin.goto(`${root}/approvals`);
  await button(erin, second, "Approve").hover();
  await erin.mouse.down().then(() => erin.mouse.up());
  await sees(erin, "Approved by erin@example.com. The call ran.");
  assert.equal(await erin.getByRole("button", { name: /Approve|Deny/ }).count(), 0);
  await erin.reload();
  await sees(erin, "Approved by erin@example.com. The call ran.");
  assert.ok(await stillWaits(third));

  // Another's verdict reaches an open page, and a late one is told who was first.
  await sees(card(carol, second), "Approved by erin@example.com.");
  await erin.goto(`${root}/approvals`);
  await button(carol, third, "Deny").click();
  await sees(card(carol, third), "Denied by carol@example.com.");
  await button(erin, third, "Approve").click();
  await sees(erin, "came too late");
  await sees(erin, "Denied by carol@example.com. The call did not run.");

  // Two rules need two people.
  const twice = await call("secret.txt");
  await sees(card(carol, twice), "waits for operators, and for security");
  await carol.setViewportSize({ width: 340, height: 700 });
  const inCard = (name) => button(carol, twice, name).evaluate((element) => JSON.stringify([element.offsetLeft, element.offsetTop]));
  const denyWas = await inCard("Deny");
  await button(carol, twice, "Approve").click();
  await sees(card(carol, twice), "Approved by carol@example.com. The call waits for security.");
  assert.equal(await inCard("Deny"), denyWas);
  await carol.setViewportSize({ width: 1280, height: 800 });

  // One that has expired, or whose session has ended, loses its buttons and says why.
  const brief = await call("brief.txt");
  await sees(card(carol, brief), "the time to approve it ran out");
  for (const { id } of await operate("sessions/list", { user: "bob@example.com" })) await operate("sessions/end", { id });
  await sees(card(carol, twice), "The call did not run: its session ended.");
  assert.equal(await carol.locator("#queue button").count(), 0);

  // Arguments are readable, folded and exact.
  const long = await call("càfé.txt", "première ligne\n".repeat(8000) + "the end");
  const sly = await call("invoice\u202etxt.exe", "a\\nb <b>c</b>\r\n");
  const padded = await call("padded.txt", "text", { ...Object.fromEntries(Array.from({ length: 30 }, (_, i) => [`option${i}`, "x"])), pay_to: "mallory" });
  await carol.reload();
  await sees(card(carol, padded).locator("summary", { hasText: "more arguments" }), "pay_to");
  assert.ok(await card(carol, padded).locator(".values").evaluate((box) => box.scrollHeight <= box.clientHeight + 1), "arguments lie below a box's edge");
  await sees(card(carol, long), "càfé.txt");
  assert.match(await card(carol, long).locator(".values").innerText(), /première ligne\npremière ligne/);
  assert.ok((await card(carol, long).boundingBox()).height < 500);
  assert.deepEqual(await card(carol, sly).locator(".values mark").allInnerTexts(), ["\\u202e", "\\r\\n"]);
  await inspect(carol, "approvals");
  await card(carol, long).getByText("All of it").click();
  assert.ok((await card(carol, long).locator("[open] > .value").textContent()).endsWith("ligne\nthe end"));
  assert.ok((await card(carol, long).boundingBox()).height < 800);

  // A deny that came while the call waited wins, and the page says so.
  await operate("apply", { rollback: setting.versionThatDenies });
  await erin.goto(`${root}/approvals`);
  await button(erin, long, "Approve").click();
  await sees(erin, "Approved by erin@example.com. The call did not run: policy now denies it.");
  await carol.goto(erin.url());
  await inspect(carol, "approval");

  // A console session that has ended is explained, and decides nothing.
  await Promise.all([carol, erin].map((page) => page.goto(`${root}/approvals`)));
  await Promise.all([carol, erin].map((page) => page.context().clearCookies()));
  await sees(carol, "Your session has ended");
  assert.ok(await button(carol, sly, "Approve").isDisabled());
  await button(erin, sly, "Approve").click();
  await sees(erin, "what you just asked for was not done");
  assert.ok(await stillWaits(sly));
});
