// Prints each piece of a reply as it arrives.
import Anthropic from "@anthropic-ai/sdk";

const stream = new Anthropic().messages.stream({
  model: "stand-in",
  max_tokens: 16,
  messages: [{ role: "user", content: "hello" }],
});
stream.on("text", (text) => console.log(text));
console.log((await stream.finalMessage()).stop_reason);
