// Has an echo server return a text, a ping and 1 MiB, then closes.
import assert from "node:assert";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import WebSocket from "ws";

const socket = new WebSocket(process.argv[2]);
await once(socket, "open");
socket.send("text");
console.log(String((await once(socket, "message"))[0]));
socket.ping("ping");
console.log(String((await once(socket, "pong"))[0]));
const large = randomBytes(1 << 20);
socket.send(large);
assert(large.equals((await once(socket, "message"))[0]));
socket.close(1000);
console.log((await once(socket, "close"))[0]);
