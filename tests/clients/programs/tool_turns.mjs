// With each API, has the model call a tool, sends the SDK's own view of that reply back, and prints the answer.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const model = "stand-in";
const asked = { role: "user", content: 'please call Bash <{"command": "true"}>' };
const parameters = { type: "object", properties: { command: { type: "string" } } };
const anthropic = new Anthropic({ apiKey: "placeholder" });
const openai = new OpenAI({ apiKey: "placeholder" });

const message = (...messages) => anthropic.messages.stream({
  model, max_tokens: 16, messages, tools: [{ name: "Bash", input_schema: parameters }],
}).finalMessage();
const { content } = await message(asked);
const result = { type: "tool_result", tool_use_id: content.at(-1).id, content: "done" };
const answer = await message(asked, { role: "assistant", content }, { role: "user", content: [result] });
console.log(answer.content[0].text);

const chat = (...messages) => openai.chat.completions.stream({
  model, messages, tools: [{ type: "function", function: { name: "Bash", parameters, strict: true } }],
}).finalMessage();
const call = await chat(asked);
console.log((await chat(asked, call, { role: "tool", tool_call_id: call.tool_calls[0].id, content: "done" })).content);

const response = (...input) => openai.responses.stream({
  model, input, tools: [{ type: "function", name: "Bash", parameters, strict: true }],
}).finalResponse();
const { output } = await response(asked);
const done = { type: "function_call_output", call_id: output.at(-1).call_id, output: "done" };
console.log((await response(asked, ...output, done)).output[0].content[0].text);
