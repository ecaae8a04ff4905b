// Reads the SDKs' type declarations, sends one request for each field at each place where they allow it, and prints
// how many it sent and each refusal. Replies count too, since clients send their blocks back.
import ts from "typescript";

const anthropic = (file, name, path, wrap) =>
  ["", "beta/"].map((beta) => [`@anthropic-ai/sdk/resources/${beta}messages/${file}`, name, path, wrap]);
const responses = (file, name, path, wrap) =>
  ["", "beta/"].map((beta) => [`openai/resources/${beta}responses/${file}`, name, path, wrap]);
const chat = (name, wrap) => [["openai/resources/chat/completions/completions", name, "/v1/chat/completions", wrap]];
const converse = (name, path, wrap) => [["@aws-sdk/client-bedrock-runtime/dist-types/index", name, `/model/m/${path}`, wrap]];
const gemini = (name, wrap) => [["@google/genai/dist/genai", name, "/v1/models/m:generateContent", wrap]];
// The first goes in the path, and the SDK does not say what the second may hold.
const asSent = (body) => ({ ...body, modelId: undefined, additionalModelRequestFields: undefined });
const ROOTS = [
  ...anthropic("messages", "MessageCreateParamsBase", "/v1/messages"),
  ...anthropic("messages", "MessageCountTokensParams", "/v1/messages/count_tokens"),
  ...anthropic("batches", "BatchCreateParams", "/v1/messages/batches"),
  ...anthropic("messages", "ContentBlock", "/v1/messages", (block) => ({ messages: [{ content: [block] }] })),
  ...chat("ChatCompletionCreateParamsBase"),
  ...chat("ChatCompletionMessage", (message) => ({ messages: [message] })),
  ...responses("responses", "ResponseCreateParamsBase", "/v1/responses"),
  ...responses("responses", "ResponseCompactParams", "/v1/responses/compact"),
  ...responses("input-tokens", "InputTokenCountParams", "/v1/responses/input_tokens"),
  ...responses("responses", "ResponseOutputItem", "/v1/responses", (item) => ({ input: [item] })),
  ...converse("ConverseStreamRequest", "converse-stream", asSent),
  ...gemini("Content", (content) => ({ contents: [content] })),
  ...gemini("Tool", (tool) => ({ tools: [tool] })),
  ...gemini("ToolConfig", (toolConfig) => ({ toolConfig })),
  ...gemini("GenerationConfig", (generationConfig) => ({ generationConfig })),
];

const fileOf = (module) => new URL(`node_modules/${module}.d.ts`, import.meta.url).pathname;
const program = ts.createProgram(ROOTS.map(([module]) => fileOf(module)), {
  strict: true, module: ts.ModuleKind.NodeNext, lib: ["lib.es2020.d.ts"], types: [],
});
const checker = program.getTypeChecker();

function declared(module, name) {
  const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(fileOf(module))));
  return checker.getDeclaredTypeOfSymbol(exported.find((symbol) => [name, `Beta${name}`].includes(symbol.name)));
}

const isHeader = (field) => /^Header param/.test(ts.displayPartsToString(field.getDocumentationComment(checker)));
const typeOf = (field) => checker.getNonNullableType(checker.getTypeOfSymbol(field));

// An API's other routes mostly repeat the fields of its first, whose lists need be sent whole only once.
const expanded = new Set();
function isRepeated(parent, field) {
  if (!parent.getProperty("model") || !checker.isArrayType(typeOf(field))) return false;
  return expanded.size === expanded.add(`${field.name} ${typeOf(field).id}`).size;
}

// Values that between them hold every field of the type, and every value of a field named `type`.
function samples(type, key, outer) {
  if (type.flags & (ts.TypeFlags.Null | ts.TypeFlags.Undefined | ts.TypeFlags.Never) || outer.includes(type)) return [];
  if (type.flags & (ts.TypeFlags.Any | ts.TypeFlags.Unknown)) return [{ users_own: { key: 1 } }];
  if (type.symbol?.name === "Uint8Array") return ["AAAA"];
  if (/DocumentType$/.test(type.aliasSymbol?.name) || key === "parameters" && type.symbol?.name === "Schema") return [{ users_own: 1 }];
  if (type.isUnion()) {
    const all = type.types.flatMap((one) => samples(one, key, outer));
    const identity = (one) => (key !== "type" && typeof one === "string" ? "" : JSON.stringify(one));
    return [...new Map(all.map((one) => [identity(one), one])).values()];
  }
  if (type.isStringLiteral()) return [type.value];
  if (type.flags & ts.TypeFlags.BooleanLike) return [true];
  if (type.flags & ts.TypeFlags.NumberLike) return [1];
  if (checker.isTypeAssignableTo(type, checker.getStringType())) return [/url$/.test(key) ? "data:," : "text"];
  if (checker.isArrayType(type)) return samples(checker.getTypeArguments(type)[0], key, outer).map((item) => [item]);

  const inner = [...outer, type];
  const fields = type.getProperties().filter((field) => !isHeader(field) && field.name !== "$unknown")
    .map((field) => ({ field, values: samples(typeOf(field), field.name, inner) }))
    .map(({ field, values }) => ({ field, values: isRepeated(type, field) ? values.slice(0, 1) : values }))
    .filter(({ values }) => values.length > 0);
  if (fields.length === 0) {
    const [index] = checker.getIndexInfosOfType(type);
    return index ? samples(index.type, "", inner).map((value) => ({ users_own: value })) : [{}];
  }
  const isNeeded = (field) => field.name === "type" || !(field.flags & ts.SymbolFlags.Optional);
  const firsts = (some) => Object.fromEntries(some.map(({ field, values }) => [field.name, values[0]]));
  const least = firsts(fields.filter(({ field }) => isNeeded(field)));
  return [
    { ...least, ...firsts(fields.filter(({ values }) => typeof values[0] !== "object")) },
    ...fields.flatMap(({ field, values }) => values.filter((value, i) => i > 0 || typeof value === "object")
      .map((value) => ({ ...least, [field.name]: value }))),
  ];
}

const requests = new Set(ROOTS.flatMap(([module, name, path, wrap = (body) => body]) =>
  samples(declared(module, name), "", []).map((sample) => `${path} ${JSON.stringify(wrap(sample))}`)));
const waiting = requests.values();
const headers = { "content-type": "application/json" };
const refusals = {};
await Promise.all(Array.from({ length: 4 }, async () => {
  for (const request of waiting) {
    const [, path, body] = request.match(/(\S+) (.*)/);
    const reply = await fetch(`https://public.test${path}`, { method: "POST", headers, body });
    const text = await reply.text();
    if (reply.status !== 200) refusals[JSON.parse(text).detail] ??= request;
  }
}));
console.log(JSON.stringify({ sent: requests.size, refusals }));
