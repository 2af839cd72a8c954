// A company's identity provider, on a free port: node company.mjs CLIENT_SECRET. It prints its issuer.
// It registers no client, and it ends a session whose refresh token is used twice. A test steers it through /control.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
// To a browser, localhost is another site than the gateway's 127.0.0.1.
const issuer = `http://localhost:${server.address().port}`;

const people = new Map();
const redirects = new Set();
const ledger = { refreshes: 0, secrets: [] };
let down = false;

const provider = new Provider(issuer, {
  clients: [
    { client_id: "fentaris", client_secret: process.argv[2], grant_types: ["authorization_code", "refresh_token"], redirect_uris: [issuer] },
  ],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  // By default, it gives these at its userinfo endpoint and not in an ID token.
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  rotateRefreshToken: true,
  findAccount: (_, email) =>
    people.has(email) ? { accountId: email, claims: () => ({ sub: email, email, email_verified: true, groups: people.get(email) }) } : undefined,
  // The library's own pages load a font from the internet.
  features: { devInteractions: { enabled: false }, registration: { enabled: false } },
  renderError: (ctx, error) => (ctx.body = error),
});
// A gateway has its address only after it has been told the issuer's.
provider.Client.prototype.redirectUriAllowed = (uri) => redirects.has(uri);
provider.on("grant.success", ({ body, oidc: { params } }) => {
  if (params.grant_type === "refresh_token") ledger.refreshes++;
  ledger.secrets.push(...[params.code, body.access_token, body.id_token, body.refresh_token].filter(Boolean));
});

async function control(request, response) {
  const change = await json(request);
  if (change.redirect) redirects.add(change.redirect);
  if (change.employ) people.set(change.employ, change.groups ?? []);
  people.delete(change.dismiss);
  down = change.down ?? down;
  response.end(JSON.stringify(ledger));
}

// interact asks for a name and no password, and consents to whatever is asked.
async function interact(request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  if (prompt.name === "consent") {
    const grant = new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    return provider.interactionFinished(request, response, { consent: { grantId: await grant.save() } });
  }
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end(`<!doctype html><h1>Company</h1><form method="post"><input name="login"><button class="primary">Sign in</button></form>`);
  }
  const accountId = new URLSearchParams(await text(request)).get("login");
  return provider.interactionFinished(request, response, people.has(accountId) ? { login: { accountId } } : { error: "access_denied" });
}

const serve = provider.callback();
server.on("request", (request, response) => {
  if (request.url === "/control") return control(request, response);
  if (down) return response.writeHead(503).end("down for maintenance");
  if (!request.url.startsWith("/interaction/")) return serve(request, response);
  interact(request, response).catch((error) => response.writeHead(400).end(String(error.error_description ?? error)));
});
console.log(`issuer ${issuer}`);
