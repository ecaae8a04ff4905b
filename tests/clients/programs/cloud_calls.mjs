// Makes each kind of call with one cloud's SDKs, for the model that is named, and prints how each ended.
const [cloud, model] = process.argv.slice(2);
const messages = [{ role: "user", content: "hello" }];
const placeholder = "placeholder";

async function joined(stream, textOf) {
  let text = "";
  for await (const event of await stream) text += textOf(event) ?? "";
  return text;
}

function claudeCalls(client) {
  const asked = { model, system: "Be brief.", messages };
  return [
    async () => (await client.messages.create({ ...asked, max_tokens: 16 })).content[0].text,
    async () => (await client.messages.stream({ ...asked, max_tokens: 16 }).finalMessage()).content[0].text,
    async () => (await client.messages.countTokens(asked)).input_tokens,
  ];
}

function geminiCalls({ models }) {
  const asked = { model, contents: "hello", config: { systemInstruction: "Be brief.", maxOutputTokens: 16 } };
  return [
    async () => (await models.generateContent(asked)).text,
    () => joined(models.generateContentStream(asked), (chunk) => chunk.text),
    async () => (await models.countTokens({ model, contents: "hello" })).totalTokens,
  ];
}

// Every client is given its keys, so that none looks for a cloud's own.
const CLOUDS = {
  async bedrock() {
    const { BedrockRuntime } = await import("@aws-sdk/client-bedrock-runtime");
    const { AnthropicBedrock } = await import("@anthropic-ai/bedrock-sdk");
    const aws = new BedrockRuntime({
      region: "us-east-1", credentials: { accessKeyId: placeholder, secretAccessKey: placeholder },
    });
    const asked = { modelId: model, system: [{ text: "Be brief." }], messages: [{ role: "user", content: [{ text: "hello" }] }] };
    return [
      async () => (await aws.converse(asked)).output.message.content[0].text,
      async () => joined((await aws.converseStream(asked)).stream, (event) => event.contentBlockDelta?.delta.text),
      async () => (await aws.countTokens({ modelId: model, input: { converse: asked } })).inputTokens,
      ...claudeCalls(new AnthropicBedrock({ awsRegion: "us-east-1", awsAccessKey: placeholder, awsSecretKey: placeholder })),
    ];
  },
  async vertex() {
    const { GoogleGenAI } = await import("@google/genai");
    const { AnthropicVertex } = await import("@anthropic-ai/vertex-sdk");
    const authClient = { getRequestHeaders: async () => new Headers({ authorization: `Bearer ${placeholder}` }) };
    return [
      ...geminiCalls(new GoogleGenAI({ vertexai: true, project: "p", location: "global", googleAuthOptions: { authClient } })),
      ...claudeCalls(new AnthropicVertex({ projectId: "p", region: "global", authClient })),
    ];
  },
  async gemini() {
    const { GoogleGenAI } = await import("@google/genai");
    return geminiCalls(new GoogleGenAI({ apiKey: placeholder }));
  },
  async azure() {
    const { AzureOpenAI, OpenAI } = await import("openai");
    const endpoint = "https://acme.openai.azure.com";
    const azure = new AzureOpenAI({ endpoint, apiKey: placeholder, apiVersion: "2024-10-21" });
    const v1 = new OpenAI({ baseURL: `${endpoint}/openai/v1`, apiKey: placeholder });
    return [
      () => joined(azure.chat.completions.create({ model, messages, stream: true }), (chunk) => chunk.choices[0].delta.content),
      () => joined(v1.responses.create({ model, input: "hello", stream: true }), (event) => event.delta),
    ];
  },
};

for (const call of await CLOUDS[cloud]()) {
  console.log(String(await call().catch((error) => `${error.constructor.name}: ${error.message}`)));
}
