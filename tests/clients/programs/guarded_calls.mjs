// Makes one call of each API with the official SDKs, for the model that is named, and prints how it ended.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const model = process.argv[2];
const messages = [{ role: "user", content: "hello" }];
const apiKey = "placeholder";
const openai = new OpenAI({ apiKey });

for (const call of [
  async () => {
    const stream = new Anthropic({ apiKey }).messages.stream({ model, max_tokens: 16, system: "Be brief.", messages });
    return (await stream.finalMessage()).content[0].text;
  },
  async () => {
    let text = "";
    for await (const chunk of await openai.chat.completions.create({ model, messages, stream: true })) {
      text += chunk.choices[0].delta.content;
    }
    return text;
  },
  async () => {
    let text = "";
    for await (const event of await openai.responses.create({ model, input: "hello", stream: true })) {
      text += event.delta ?? "";
    }
    return text;
  },
]) {
  console.log(await call().catch((error) => `${error.constructor.name}: ${error.message}`));
}
