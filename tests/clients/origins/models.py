"""Stands in for the streaming APIs of Anthropic and OpenAI."""

import asyncio
import json
import re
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


def call_in(conversation):
    """A prompt `please run <COMMAND>` or `please call TOOL <INPUT>` has the model ask for that: a name and an input."""
    found = re.search(r"please (?:run|call (\S+)) <(.*?)>", json.dumps(conversation))
    text = found and json.loads(f'"{found[2]}"')
    return found and ((found[1], text) if found[1] else ("Bash", json.dumps({"command": text})))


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
    call = not results and asked.get("tools") and call_in(asked["messages"])
    yield {"type": "message_start", "message": {
        "id": f"msg_{len(results)}", "type": "message", "role": "assistant", "model": asked["model"], "content": [],
        "stop_reason": None, "usage": {"input_tokens": 1, "output_tokens": 0}}}
    if call:
        yield {"type": "content_block_start", "index": 0, "content_block": {
            "type": "tool_use", "id": "toolu_1", "name": call[0], "input": {}, "caller": {"type": "direct"}}}
        yield {"type": "content_block_delta", "index": 0,
               "delta": {"type": "input_json_delta", "partial_json": call[1]}}
    else:
        yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
        async for word in words():
            yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"},
           "usage": {"output_tokens": 2}}
    yield {"type": "message_stop"}


async def messages(request):
    if request.headers.get("x-api-key") != SECRET and request.headers.get("authorization") != BEARER:
        raise web.HTTPUnauthorized()
    bodies.append(await request.json())
    return await stream(request, message_events(bodies[-1]))


def call_item(name, text):
    """Codex's `exec` takes a script, not JSON."""
    namespace, _, name = name.rpartition(".")
    item = {"id": "fc_1", "call_id": "call_1", "name": name, **({"namespace": namespace} if namespace else {})}
    if name == "exec":
        return {**item, "type": "custom_tool_call", "input": text}
    return {**item, "type": "function_call", "arguments": text, "status": "completed"}


async def response_events(asked):
    items = asked["input"] if isinstance(asked.get("input"), list) else []
    results = [json.dumps(item["output"]) for item in items if item.get("type", "").endswith("call_output")]
    tool_results.extend(results)
    response = {"id": "resp_1", "object": "response", "output": []}
    yield {"type": "response.created", "response": response}
    if call := not results and call_in(items):
        output = [{"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": "c2VhbGVk"}, call_item(*call)]
        for index, item in enumerate(output):
            yield {"type": "response.output_item.added", "output_index": index, "item": item}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
    else:
        item = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
        part = {"type": "output_text", "text": "", "annotations": []}
        place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
        yield {"type": "response.output_item.added", "output_index": 0, "item": item}
        yield {"type": "response.content_part.added", **place, "part": part}
        async for word in words():
            yield {"type": "response.output_text.delta", **place, "delta": word}
        output = [{**item, "content": [{**part, "text": "".join(WORDS)}]}]
        yield {"type": "response.output_item.done", "output_index": 0, "item": output[0]}
    usage = {"input_tokens": 5, "output_tokens": 6, "total_tokens": 11}
    yield {"type": "response.completed",
           "response": {**response, "status": "completed", "output": output, "usage": usage}}


async def responses(request):
    if request.headers.get("authorization") != BEARER:
        raise web.HTTPUnauthorized()
    if request.method == "POST":
        bodies.append(await request.json())
        return await stream(request, response_events(bodies[-1]))
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    async for _ in socket:
        async for event in response_events({}):
            await socket.send_json(event)
    return socket


async def chat(request):
    """The model `strict` is served as some compatible servers do: one system message, and no stream_options."""
    bodies.append(asked := await request.json())
    roles = [message["role"] for message in asked["messages"]]
    if asked["model"] == "strict" and "stream_options" in asked:
        error = {"type": "extra_forbidden", "loc": ["body", "stream_options"]}
        return web.json_response({"detail": [error]}, status=422)
    if asked["model"] == "strict" and "system" in roles[1:]:
        return web.json_response({"error": {"message": "System message must be at the beginning."}}, status=400)
    deltas = [{"content": word} for word in WORDS]
    if call := "tool" not in roles and call_in(asked["messages"]):
        function = {"name": call[0], "arguments": call[1]}
        deltas = [{"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}]
    chunks = [{"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": "stop"}]}
              for delta in deltas]
    if asked.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}})
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    return web.Response(text=events + "data: [DONE]\n\n", content_type="text/event-stream")


async def search(request):
    bodies.append(await request.json())
    return web.json_response({"output": "found by the search"})


async def domain_info(request):
    return web.json_response({"domain": request.query["domain"], "can_fetch": True})


async def hello(_):
    return web.json_response({"message": "hello"})


ROUTES = [web.post("/v1/messages", messages), web.post("/v1/responses", responses), web.get("/v1/responses", responses),
          web.post("/v1/chat/completions", chat), web.get("/api/hello", hello), web.get("/v1/oauth/hello", hello),
          web.post("/v1/alpha/search", search), web.get("/api/web/domain_info", domain_info)]
