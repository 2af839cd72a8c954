// Lists tools and calls one with the official TypeScript client: node client.mjs URL TOOL JSON, with TOKEN set.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, name, input] = process.argv.slice(2);
const transport = new StreamableHTTPClientTransport(new URL(url), {
  requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } },
});
const client = new Client({ name: "e2e", version: "1" });
await client.connect(transport);
const { tools } = await client.listTools();
const outcome = await client.callTool({ name, arguments: JSON.parse(input) }).then(
  (result) => ({ text: result.content.map((part) => part.text).join("") }),
  (error) => ({ code: error.code }),
);
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), ...outcome }));
await transport.terminateSession();
await client.close();
