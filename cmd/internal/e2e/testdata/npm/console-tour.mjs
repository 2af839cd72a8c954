// Opens each page as its visitor, and looks for the words that it must have.
import assert from "node:assert/strict";
import { inspect, open, root, run, sees, setting, signIn } from "./console.mjs";

await run(async () => {
  const visitors = {};
  for (const { name, visitor, path, words, without } of setting.stops) {
    const page = (visitors[visitor] ??= await (visitor ? signIn(visitor) : open()));
    await page.goto(root + path);
    for (const word of words) await sees(page.locator("main"), word);
    for (const word of without) assert.ok(!(await page.content()).includes(word), `${name} has ${word}`);
    await inspect(page, name);
  }
});
