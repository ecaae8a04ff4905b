// The official SDK's server, with and without sessions. Names that begin with "test" are those that the conformance
// suite asks for. It needs BEARER over TLS, and nothing over plain HTTP.
import { randomUUID } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { toNodeHandler } from "@modelcontextprotocol/node";
import * as mcp from "@modelcontextprotocol/server";

const { ADDRESS, CERTIFICATE, KEY, BEARER, CALLS } = process.env;
const text = (text) => ({ type: "text", text });
const image = { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "inside" } });
const schema = (properties) => mcp.fromJsonSchema({ type: "object", properties });
const string = { type: "string" };
const question = { message: "Who?", requestedSchema: { type: "object", properties: { name: string } } };
const sample = { messages: [{ role: "user", content: text("Say it.") }], maxTokens: 9 };

function makeServer() {
  const capabilities = { logging: {}, resources: { subscribe: true } };
  const server = new mcp.McpServer({ name: "origin", version: "1" }, { capabilities });
  const tool = (name, run, properties = {}) =>
    server.registerTool(name, { description: name, inputSchema: schema(properties) }, async (given, context) => {
      appendFileSync(CALLS, `${name}\n`);
      const result = await run(given, context);
      return Array.isArray(result) ? { content: result } : result;
    });
  const resource = (name, uri, content = { text: name }) =>
    server.registerResource(name, uri, { description: name }, ({ href }) => ({
      contents: [{ uri: href, mimeType: "text/plain", ...content }],
    }));
  const template = (uri) => resource(uri, new mcp.ResourceTemplate(uri, { complete: { id: () => ["1"] } }));
  const prompt = (name, say, properties = {}) =>
    server.registerPrompt(name, { description: name, argsSchema: schema(properties) }, (given) => ({
      messages: [{ role: "user", content: say(given) }],
    }));
  const askFor = (name, inputRequests) =>
    tool(name, (_, { mcpReq }) => (mcpReq.inputResponses ? [text("Hello!")] : mcp.inputRequired({ inputRequests })));
  const thrice = async (step) => {
    for (const done of [0, 50, 100]) await step(done);
    return [text("done")];
  };

  tool("search", () => [text("found by the server")]);
  tool("read_file", ({ repo }) => [text(`a file of ${repo}`)], { repo: { ...string, "x-mcp-header": "Repo" } });
  tool("delete_repository", () => [text("deleted")]);
  for (const area of ["public", "private"]) {
    resource(area, `docs://${area}/guide`);
    template(`docs://${area}/pages/{id}`);
    prompt(area, () => text(area));
  }

  tool("test_simple_text", () => [text("simple")]);
  tool("test_image_content", () => [image]);
  tool("test_audio_content", () => [{ type: "audio", mimeType: "audio/wav", data: "UklGRg==" }]);
  tool("test_embedded_resource", () => [embedded("test://inside")]);
  tool("test_multiple_content_types", () => [text("many"), image, embedded("test://inside")]);
  tool("test_error_handling", () => Promise.reject(new Error("on purpose")));
  for (const name of ["test_tool_with_logging", "test_logging_tool"])
    tool(name, (_, { mcpReq }) => thrice((done) => mcpReq.log("info", done)));
  tool("test_tool_with_progress", (_, { mcpReq }) => thrice((progress) => mcpReq.notify({
    method: "notifications/progress", params: { progressToken: mcpReq._meta.progressToken, progress, total: 100 } })));
  tool("test_trigger_tool_change", () => (stateless.notify.toolsChanged(), [text("done")]));
  tool("test_trigger_prompt_change", () => (stateless.notify.promptsChanged(), [text("done")]));
  const { elicit, createMessage, listRoots } = mcp.inputRequired;
  for (const name of ["test_elicitation", "test_streaming_elicitation", "test_input_required_result_elicitation"])
    askFor(name, { user_name: elicit(question) });
  for (const name of ["test_sampling", "test_missing_capability", "test_input_required_result_sampling"])
    askFor(name, { capital_question: createMessage(sample) });
  askFor("test_input_required_result_list_roots", { client_roots: listRoots() });
  resource("text", "test://static-text");
  resource("binary", "test://static-binary", { blob: image.data });
  server.registerResource("data", new mcp.ResourceTemplate("test://template/{id}/data", {}), {}, ({ href }) => ({
    contents: [{ uri: href, text: href }],
  }));
  for (const method of ["resources/subscribe", "resources/unsubscribe"]) server.server.setRequestHandler(method, () => ({}));
  prompt("test_simple_prompt", () => text("simple"));
  prompt("test_prompt_with_arguments", ({ arg1, arg2 }) => text(`${arg1} ${arg2}`), { arg1: string, arg2: string });
  prompt("test_prompt_with_embedded_resource", ({ resourceUri }) => embedded(resourceUri), { resourceUri: string });
  prompt("test_prompt_with_image", () => image);
  return server;
}

const stateless = mcp.createMcpHandler(makeServer, { legacy: "reject" });
const sessions = new Map();

async function serve(request) {
  if (!(await mcp.isLegacyRequest(request))) return stateless.fetch(request);
  const id = request.headers.get("mcp-session-id");
  if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
  const transport = new mcp.WebStandardStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: (id) => sessions.delete(id),
  });
  await makeServer().connect(transport);
  return transport.handleRequest(request);
}

const handle = toNodeHandler({ fetch: serve });
http.createServer(handle).listen(8080, ADDRESS);
https
  .createServer({ cert: readFileSync(CERTIFICATE), key: readFileSync(KEY) }, (request, reply) =>
    request.headers.authorization === BEARER ? handle(request, reply) : reply.writeHead(401).end())
  .listen(443, ADDRESS);
