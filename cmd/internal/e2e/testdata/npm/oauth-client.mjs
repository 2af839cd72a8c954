// Signs in with the official TypeScript client: node oauth-client.mjs URL PORT [METADATA_DOCUMENT_URL].
// It prints the address that a person must open. Then it calls a tool until its token has expired and been renewed.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout } from "node:timers/promises";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, port, clientMetadataUrl] = process.argv.slice(2);
const callback = createServer().listen(port, "127.0.0.1");
await once(callback, "listening");
const redirectUrl = `http://127.0.0.1:${port}/callback`;

const saved = { tokens: [], signIns: 0 };
const authProvider = {
  redirectUrl,
  clientMetadataUrl,
  clientMetadata: { client_name: "TypeScript SDK", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => (saved.client = client),
  tokens: () => saved.tokens.at(-1),
  saveTokens: (tokens) => saved.tokens.push(tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => (saved.verifier = verifier),
  redirectToAuthorization: (address) => console.log(`sign-in ${++saved.signIns}: ${address}`),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "e2e", version: "1" });

const refused = newTransport();
await newClient()
  .connect(refused)
  .catch((error) => error instanceof UnauthorizedError || Promise.reject(error));
const [request, response] = await once(callback, "request");
response.end("signed in");
callback.close();
await refused.finishAuth(new URL(request.url, redirectUrl).searchParams.get("code"));

const [client, transport] = [newClient(), newTransport()];
await client.connect(transport);
const use = async () => ({ pid: (await client.callTool({ name: "pid" })).content[0].text, session: transport.sessionId });
const [before, had] = [await use(), saved.tokens.length];
while (saved.tokens.length === had) await setTimeout(200).then(use);
console.log(`outcome ${JSON.stringify({ client: saved.client.client_id, signIns: saved.signIns, before, after: await use() })}`);
await client.close();
