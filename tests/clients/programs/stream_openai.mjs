// Prints each piece of a reply as it arrives.
import OpenAI from "openai";

for await (const event of await new OpenAI().responses.create({ model: "stand-in", input: "hello", stream: true })) {
  if (event.type === "response.output_text.delta") console.log(event.delta);
  if (event.type === "response.completed") console.log(event.response.status);
}
