"""Stands in for the model APIs of Bedrock, Google and Azure. botocore checks each signature."""

import base64
import json
import re
import struct
import zlib

from aiohttp import web

from origins import models
from testbed import BEARER, SECRET

ACCESS_KEY = "AKIAREALKEYOFTHETEST"
ANSWER = "".join(models.WORDS)
MESSAGE = {"type": "message", "content": [{"type": "text", "text": ANSWER}],
           "usage": {"input_tokens": 1, "output_tokens": 2}}


def aws_event(kind, payload):
    fields = {":message-type": "event", ":event-type": kind, ":content-type": "application/json"}
    headers = b"".join(struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
                       for name, value in fields.items())
    rest = headers + json.dumps({**payload, "p": "abcd"}).encode()
    prelude = struct.pack(">II", len(rest) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + rest
    return message + struct.pack(">I", zlib.crc32(message))


async def is_signed(request):
    # Guests load these origins too, and have no use for so slow an import.
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    names, signature = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", request.headers["Authorization"]).groups()
    signed = AWSRequest("POST", f"https://{request.host}{request.raw_path}", data=await request.read(),
                        headers={name: request.headers[name] for name in names.split(";")})
    signed.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials(ACCESS_KEY, SECRET), "bedrock", "us-east-1")
    return signature == signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed)


async def bedrock(request):
    if not await is_signed(request):
        return web.json_response({"message": "The request signature we calculated does not match"}, status=403)
    action, asked = request.match_info["action"], await request.json()
    if action == "count-tokens":
        return web.json_response({"inputTokens": 9})
    models.bodies.append(asked)
    usage = {"inputTokens": 7, "outputTokens": 8, "totalTokens": 15}
    if action == "invoke":
        return web.json_response(MESSAGE)
    if action == "converse":
        return web.json_response({"output": {"message": {"content": [{"text": ANSWER}]}}, "usage": usage})
    if action == "converse-stream":
        events = [aws_event("contentBlockDelta", {"delta": {"text": word}}) for word in models.WORDS]
        events.append(aws_event("metadata", {"usage": usage}))
    else:
        events = [aws_event("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
                  async for event in models.message_events({"model": "claude", **asked})]
    return web.Response(body=b"".join(events), content_type="application/vnd.amazon.eventstream")


async def google(request):
    if request.headers.get("x-goog-api-key") != SECRET and request.headers.get("authorization") != BEARER:
        raise web.HTTPUnauthorized()
    action, asked = request.match_info["action"], await request.json()
    if action == "countTokens" or "count-tokens" in request.path:
        return web.json_response({"totalTokens": 9, "input_tokens": 9})
    models.bodies.append(asked)
    if action == "rawPredict":
        return web.json_response(MESSAGE)
    if action == "streamRawPredict":
        return await models.stream(request, models.message_events({"model": "claude", **asked}))
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 4, "thoughtsTokenCount": 6, "totalTokenCount": 19}
    reply = {"candidates": [{"content": {"parts": [{"text": ANSWER}]}, "finishReason": "STOP"}], "usageMetadata": usage}
    if action == "generateContent":
        return web.json_response(reply)
    return web.Response(text=f"data: {json.dumps(reply)}\r\n\r\n", content_type="text/event-stream")


ROUTES = [web.post("/model/{model}/{action}", bedrock), web.post("/{version:v1[a-z0-9]*}/{model:.*}:{action}", google),
          web.post("/openai/deployments/{name}/chat/completions", models.chat),
          web.post("/openai/v1/responses", models.responses)]
