// An MCP server that fetches an address with Node's own fetch.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "fetch", version: "1" });
server.registerTool("fetch", { inputSchema: { text: z.string() } }, async ({ text }) => ({
  content: [{ type: "text", text: await fetch(text).then((response) => response.text(), (error) => `failed: ${error.cause}`) }],
}));
await server.connect(new StdioServerTransport());
