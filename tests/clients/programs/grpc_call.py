"""usage: grpc_call.py HOST METHOD...   Calls each method as its name says, and prints what comes back."""

import queue
import sys

import grpc


def unary(channel, method):
    reply, call = channel.unary_unary(method).with_call(b"statement")
    print(reply.decode(), dict(call.trailing_metadata())["receipt"])


def download(channel, method):
    print(sum(map(len, channel.unary_stream(method)(b""))))


def upload(channel, method):
    print(channel.stream_unary(method)(bytes(1 << 20) for _ in range(16)).decode())


def converse(channel, method):
    """Each message waits for the answer to the one before, so nothing on the way may hold one back."""
    outbox = queue.Queue()
    replies = channel.stream_stream(method)(iter(outbox.get, None))
    for word in b"one", b"two", b"three":
        outbox.put(word)
        print(next(replies).decode())
    outbox.put(None)
    print(list(replies), replies.code().name)


with grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials()) as channel:
    for method in sys.argv[2:]:
        kind = {"Download": download, "Upload": upload, "Converse": converse}.get(method.split("/")[-1], unary)
        try:
            kind(channel, method)
        except grpc.RpcError as error:
            print(error.code().name, error.details())
