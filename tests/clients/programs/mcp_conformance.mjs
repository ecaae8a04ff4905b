// Runs the official conformance suite. It imports globSync, which Node 20 lacks, for a command that is not used here.
import { register } from "node:module";

const inline = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const fs = inline('export * from "node:fs"; export const globSync = null;');
register(inline(`export const resolve = (name, context, next) =>
  next(name === "fs" && context.parentURL.includes("/conformance/") ? "${fs}" : name);`));
await import("@modelcontextprotocol/conformance/dist/index.js");
