// Prints what the official SDK's client gets for each step, over one connection. Its argument is "legacy" or a revision.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const era = process.argv[2];
const client = new Client({ name: "sandbox", version: "1" }, {
  capabilities: { elicitation: { form: {} } },
  versionNegotiation: { mode: era === "legacy" ? era : { pin: era } },
});
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { name: "me" } }));
const transport = new StreamableHTTPClientTransport(new URL("https://mcp.test/mcp"));
await client.connect(transport);

const call = async (name, given = {}) => (await client.callTool({ name, arguments: given })).content[0].text;
const read = async (uri) => (await client.readResource({ uri })).contents[0].text;
const complete = async (uri, value) =>
  (await client.complete({ ref: { type: "ref/resource", uri }, argument: { name: "id", value } })).completion.values;
const watch = async (uri) => {
  if (era === "legacy") await client.subscribeResource({ uri });
  else await (await client.listen({ resourceSubscriptions: [uri] })).close();
  return "watched";
};
const steps = {
  tools: async () => (await client.listTools()).tools.map(({ name }) => name),
  resources: async () => (await client.listResources()).resources.map(({ uri }) => uri),
  templates: async () => (await client.listResourceTemplates()).resourceTemplates.map((entry) => entry.uriTemplate),
  prompts: async () => (await client.listPrompts()).prompts.map(({ name }) => name),
  "other tool": () => call("delete_repository"),
  "other argument": () => call("read_file", { repo: "rival/app" }),
  "other resource": () => read("docs://private/guide"),
  "other resource by dots": () => read("docs://public/../private/guide"),
  "other subscription": () => watch("docs://private/guide"),
  "other completion": () => complete("docs://private/pages/{id}", ""),
  "other completion by dots": () => complete("docs://public/pages/{id}", "../../"),
  "other prompt": () => client.getPrompt({ name: "private" }),
  tool: () => call("read_file", { repo: "acme/café" }),
  question: () => call("test_elicitation"),
  resource: () => read("docs://public/guide"),
  subscription: () => watch("docs://public/guide"),
  completion: () => complete("docs://public/pages/{id}", "1"),
  prompt: async () => (await client.getPrompt({ name: "public" })).messages[0].content.text,
};
const results = { revision: client.getNegotiatedProtocolVersion(), session: Boolean(transport.sessionId) };
for (const [name, step] of Object.entries(steps))
  results[name] = await step().catch((error) => `${error.name} ${error.code} ${error.message.split(" (")[0]}`);
await transport.terminateSession();
await client.close();
console.log(JSON.stringify(results));
