// Leaves pages open, and sees them change with no reload.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { operate, root, run, sees, setting, signIn } from "./console.mjs";

await run(async () => {
  const overview = await signIn("carol@example.com");
  const server = await overview.context().newPage();
  await server.goto(`${root}/servers/talker`);
  await sees(server, "It has written nothing");
  assert.doesNotMatch(await overview.locator("main").innerText(), /broken is failing/);

  writeFileSync(setting.wordsFile, "second");
  for (const mcp of ["broken", "talker", "worded"]) await operate("servers", { mcp });
  await sees(overview, "broken is failing");
  await sees(overview, "See what changed");
  assert.ok(await overview.locator("#withheld").isVisible(), "the lock's problem leads nowhere");
  await sees(server.locator("#output"), "good morning");

  // The charts fill in, and a search goes on to the log's oldest entries.
  await server.goto(`${root}/servers/files?span=day`);
  await sees(server.locator("#charts figcaption"), "300,000");
  await server.goto(`${root}/audit?outcome=timeout`);
  await server.locator("[data-go-on]").waitFor({ state: "detached" });
  assert.deepEqual(await server.locator("#entries tbody code").allInnerTexts(), ["rare200000", "rare100000", "rare0"]);
  assert.equal(await server.locator("#entries .pager a").count(), 0);
});
