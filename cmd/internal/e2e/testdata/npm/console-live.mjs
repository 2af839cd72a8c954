// Leaves pages open, and sees them change with no reload.
import assert from "node:assert/strict";
import { operate, root, run, sees, signIn } from "./console.mjs";

await run(async () => {
  const overview = await signIn("carol@example.com");
  const server = await overview.context().newPage();
  await server.goto(`${root}/servers/talker`);
  await sees(server, "It has written nothing");
  assert.doesNotMatch(await overview.locator("main").innerText(), /broken is failing/);

  await operate("servers", { mcp: "broken" });
  await operate("servers", { mcp: "talker" });
  await sees(overview, "broken is failing");
  await sees(server.locator("#output"), "good morning");

  // The charts fill in, and a search goes on to the log's oldest entries.
  await server.goto(`${root}/servers/files?span=day`);
  await sees(server.locator("#charts figcaption"), "300,000");
  await server.goto(`${root}/audit?outcome=timeout`);
  await server.locator("[data-go-on]").waitFor({ state: "detached" });
  assert.deepEqual(await server.locator("#entries tbody code").allInnerTexts(), ["rare200000", "rare100000", "rare0"]);
  assert.equal(await server.locator("#entries .pager a").count(), 0);
});
