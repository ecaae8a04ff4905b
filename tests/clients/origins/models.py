"""Stands in for the streaming APIs of Anthropic and OpenAI."""

import asyncio
import json
import threading

from aiohttp import web

from testbed import BEARER, DEADLINE, SECRET

WORDS = "streamed-first ", "streamed-last"
# While this is clear, a reply stops after its first word.
may_go_on = threading.Event()
# What agents sent back from the command that they were asked to run.
tool_results = []
# Of the requests that came by POST.
bodies = []


def command_in(request):
    """A prompt of the form `please run <COMMAND>` has the model ask for that."""
    _, found, rest = json.dumps(request).partition("please run <")
    return found and rest.partition(">")[0]


async def words():
    yield WORDS[0]
    await asyncio.to_thread(may_go_on.wait, 2 * DEADLINE)
    yield WORDS[1]


async def stream(request, events):
    reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await reply.prepare(request)
    async for event in events:
        await reply.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
    return reply


async def message_events(asked):
    blocks = [block for turn in asked["messages"] if isinstance(turn["content"], list) for block in turn["content"]]
    results = [json.dumps(block["content"]) for block in blocks if block["type"] == "tool_result"]
    tool_results.extend(results)
    command = not results and asked.get("tools") and command_in(asked["messages"])
    yield {"type": "message_start", "message": {
        "id": f"msg_{len(results)}", "type": "message", "role": "assistant", "model": asked["model"], "content": [],
        "stop_reason": None, "usage": {"input_tokens": 1, "output_tokens": 0}}}
    if command:
        yield {"type": "content_block_start", "index": 0,
               "content_block": {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}}
        yield {"type": "content_block_delta", "index": 0,
               "delta": {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}}
    else:
        yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
        async for word in words():
            yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"},
           "usage": {"output_tokens": 2}}
    yield {"type": "message_stop"}


async def messages(request):
    if request.headers.get("x-api-key") != SECRET and request.headers.get("authorization") != BEARER:
        raise web.HTTPUnauthorized()
    bodies.append(await request.json())
    return await stream(request, message_events(bodies[-1]))


async def response_events():
    response = {"id": "resp_1", "object": "response", "output": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    async for word in words():
        yield {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "content_index": 0,
               "delta": word}
    item["content"] = [{"type": "output_text", "text": "".join(WORDS), "annotations": []}]
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    usage = {"input_tokens": 5, "output_tokens": 6, "total_tokens": 11}
    yield {"type": "response.completed",
           "response": {**response, "status": "completed", "output": [item], "usage": usage}}


async def responses(request):
    if request.headers.get("authorization") != BEARER:
        raise web.HTTPUnauthorized()
    if request.method == "POST":
        bodies.append(await request.json())
        return await stream(request, response_events())
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    async for _ in socket:
        async for event in response_events():
            await socket.send_json(event)
    return socket


async def chat(request):
    bodies.append(await request.json())
    chunks = [{"choices": [{"index": 0, "delta": {"content": word}}]} for word in WORDS]
    if bodies[-1].get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}})
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    return web.Response(text=events + "data: [DONE]\n\n", content_type="text/event-stream")


async def hello(_):
    return web.json_response({"message": "hello"})


ROUTES = [web.post("/v1/messages", messages), web.post("/v1/responses", responses), web.get("/v1/responses", responses),
          web.post("/v1/chat/completions", chat), web.get("/api/hello", hello), web.get("/v1/oauth/hello", hello)]
