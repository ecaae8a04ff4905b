"""gRPC's own client and server, with a credential between them."""

from concurrent.futures import ThreadPoolExecutor

import grpc

import testbed
from sandbox import ClientTest
from testbed import BEARER, TOOLS

GRAFEAS = "/grafeas.v1.Grafeas"


def create(request, context):
    context.set_trailing_metadata([("receipt", "in-a-trailer")])
    return b"stored-" + request


def missing(_, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "100% absent")


class Service(grpc.GenericRpcHandler):
    HANDLERS = {
        "Missing": grpc.unary_unary_rpc_method_handler(missing),
        "Download": grpc.unary_stream_rpc_method_handler(lambda *_: (bytes(1 << 20) for _ in range(16))),
        "Upload": grpc.stream_unary_rpc_method_handler(lambda pieces, _: b"%d" % sum(map(len, pieces))),
        "Converse": grpc.stream_stream_rpc_method_handler(lambda words, _: (word.upper() for word in words)),
    }

    def __init__(self):
        self.calls = []

    def service(self, call):
        self.calls.append((call.method, dict(call.invocation_metadata).get("authorization")))
        return self.HANDLERS.get(call.method.split("/")[-1], grpc.unary_unary_rpc_method_handler(create))


class Grpc(ClientTest):
    def setUp(self):
        super().setUp()
        self.service = Service()
        server = grpc.server(ThreadPoolExecutor(4), [self.service])
        identity = testbed.KEY.read_bytes(), testbed.CERTIFICATE.read_bytes()
        server.add_secure_port(f"{testbed.GRPC}:443", grpc.ssl_server_credentials([identity]))
        server.start()
        self.addCleanup(lambda: server.stop(None).wait())

    def call(self, policy, *methods):
        return self.succeed(policy, "/usr/bin/python3", TOOLS / "grpc_call.py", "grpc.test", *methods).splitlines()

    def answers(self, method, *expected):
        self.assertEqual(self.call(self.injecting("grpc.test"), method), list(expected), self.troubles())
        self.assertEqual(self.service.calls, [(method, BEARER)])

    def test_unary_with_trailers(self):
        self.answers("/test.Service/Create", "stored-statement in-a-trailer")

    def test_a_reply_of_trailers_only(self):
        self.answers("/test.Service/Missing", "NOT_FOUND 100% absent")

    def test_server_streaming(self):
        self.answers("/test.Service/Download", str(16 << 20))

    def test_client_streaming(self):
        self.answers("/test.Service/Upload", str(16 << 20))

    def test_streaming_both_ways_in_lockstep(self):
        self.answers("/test.Service/Converse", "ONE", "TWO", "THREE", "[] OK")

    def test_the_attestation_example_allows_one_method(self):
        denied, allowed = self.call(self.example("attestation-upload", "attestations", host="grpc.test"),
                                    f"{GRAFEAS}/DeleteOccurrence", f"{GRAFEAS}/CreateOccurrence")
        self.assertRegex(denied, "^PERMISSION_DENIED")
        self.assertEqual(allowed, "stored-statement in-a-trailer")
        self.assertEqual(self.service.calls, [(f"{GRAFEAS}/CreateOccurrence", BEARER)])
