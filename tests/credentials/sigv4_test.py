"""Real AWS clients, which hold dummy keys, against SeaweedFS's S3, and against botocore's check for other services."""

import json
import os
import re
import secrets
import ssl
from pathlib import Path

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import chunked_upload
from fronts import Case, Run, policy
from standins.server import StandIn
from testbed import ADDRESSES, AUTHORITY, CERTIFICATE, KEY, new_folder, start_server, write

ACCESS_KEY, SECRET_KEY, SESSION_TOKEN = "AKIAREALKEYOFTHETEST", secrets.token_urlsafe(30), secrets.token_urlsafe(200)
FLAGS = ["--env", "AWS_EC2_METADATA_DISABLED=true", "--env", "AWS_DEFAULT_REGION=eu-north-1", "--env", "AWS_PAGER="]


def signing(host, service, **rule):
    inject = [{"credential": "key", "sigv4": {"region": "us-east-1", "service": service}}]
    return policy({"secret": "aws"}, egress=[{"hosts": [host], "inject": inject, **rule}])


def with_python(program):
    return f"/usr/bin/python3 - <<'END'\n{program}\nEND"


class S3(Case):
    POLICY = signing("s3.test", "s3")
    KEYS = {"aws": f"{ACCESS_KEY}:{SECRET_KEY}"}

    @classmethod
    def setUpClass(cls):
        identity = {"name": "agent", "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
                    "actions": ["Admin", "Read", "Write", "List", "Tagging"]}
        address, folder = ADDRESSES["s3.test"], new_folder()
        server = start_server(
            "weed", (address, 443), "server", f"-dir={folder}", "-ip=127.0.0.1", "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0", "-s3",
            f"-s3.ip.bind={address}",
            f"-s3.config={write(json.dumps({'identities': [identity]}))}", "-s3.port.https=443", "-s3.port.iceberg=0",
            f"-s3.cert.file={CERTIFICATE}", f"-s3.key.file={KEY}")
        cls.addClassCleanup(server.wait)
        cls.addClassCleanup(server.kill)

    def test_the_aws_cli_copies_a_file_in_parts_and_back(self):
        workspace = new_folder()
        (workspace / "sent").write_bytes(os.urandom(9 << 20))
        run = self.succeed(self.POLICY, """set -e; env; aws="aws --endpoint-url https://s3.test s3"
            $aws mb s3://cli; $aws cp sent 's3://cli/a b/ü+&=.bin'; $aws cp 's3://cli/a b/ü+&=.bin' received""",
                           secrets=self.KEYS, flags=FLAGS, workspace=workspace)
        self.assertEqual((workspace / "received").read_bytes(), (workspace / "sent").read_bytes())
        self.assertNotIn(SECRET_KEY, run.result.stdout + run.audit.read_text())

    def test_boto3_with_each_payload_mode_that_can_be_signed(self):
        run = self.succeed(self.POLICY, with_python("""
import boto3, botocore.config, urllib.request
def client(**s3):
    config = botocore.config.Config(signature_version="s3v4", s3=s3)
    return boto3.client("s3", endpoint_url="https://s3.test", config=config)
client().create_bucket(Bucket="modes")
client(payload_signing_enabled=True).put_object(Bucket="modes", Key="x y/signed", Body=b"1", Metadata={"note": "a  b"})
client(payload_signing_enabled=False).put_object(Bucket="modes", Key="x y/unsigned", Body=b"2")
client().put_object(Bucket="modes", Key="x y/trailer", Body=b"3", ChecksumAlgorithm="CRC32")
for entry in client().list_objects_v2(Bucket="modes", Prefix="x y/")["Contents"]:
    url = client().generate_presigned_url("get_object", {"Bucket": "modes", "Key": entry["Key"]})
    print(entry["Key"], urllib.request.urlopen(url).read().decode())
"""), secrets=self.KEYS, flags=FLAGS)
        self.assertEqual(run.result.stdout, "x y/signed 1\nx y/trailer 3\nx y/unsigned 2\n")

    def test_the_server_does_check_signatures(self):
        for keys, answer in [(self.KEYS, "ListAllMyBucketsResult"),
                             ({"aws": f"{ACCESS_KEY}:not-the-secret-key"}, "SignatureDoesNotMatch")]:
            self.assertIn(answer, self.succeed(self.POLICY, "curl -sS https://s3.test/", secrets=keys).result.stdout)

    def in_chunks(self, program, **options):
        run = self.succeed(self.POLICY, with_python(Path(chunked_upload.__file__).read_text() + program),
                           secrets=self.KEYS, **options)
        return run.result.stdout.splitlines()

    def test_the_server_does_check_each_chunks_signature(self):
        client = chunked_upload.Client(ACCESS_KEY, SECRET_KEY, ssl.create_default_context(cafile=AUTHORITY))
        client.send("PUT", "/direct")
        data = os.urandom(200_000)
        for trailer in False, True:
            self.assertEqual(client.upload(f"/direct/right{trailer}", data, trailer)[0], 200)
            self.assertNotEqual(client.upload(f"/direct/wrong{trailer}", data, trailer, spoilt_chunk=1)[0], 200)
            self.assertEqual(client.send("GET", f"/direct/right{trailer}"), (200, data))
            self.assertEqual(client.send("GET", f"/direct/wrong{trailer}")[0], 404)

    def test_signed_chunks_are_stored_and_need_not_fit_the_workers_memory(self):
        lines = self.in_chunks("""
import os
client = Client("dummy", "dummy")
client.send("PUT", "/chunks")
for size, trailer in (0, False), (0, True), (1, False), (200_000, False), (200_000, True), (40 << 20, True):
    data = os.urandom(size)
    print(client.upload("/chunks/object", data, trailer)[0], client.send("GET", "/chunks/object") == (200, data))
""", flags=["--limit", "memoryMiB=32"])
        self.assertEqual(lines, 6 * ["200 True"])

    def test_chunks_that_cannot_be_signed_get_a_clear_error_and_store_nothing(self):
        lines = self.in_chunks("""
client = Client("dummy", "dummy")
client.send("PUT", "/refused")
chunk = b"4;chunk-signature=" + 64 * b"0" + b"\\r\\ndata\\r\\n"
for mode in CHUNKS, "STREAMING-AWS4-ECDSA-P256-SHA256-PAYLOAD":
    print(*client.send("PUT", "/refused/object", {"x-amz-content-sha256": mode}, lambda _: chunk))
print(client.send("GET", "/refused/object")[0])
""")
        self.assertRegex(lines[0], "^400 .*unsignable-payload.*ends before its last chunk")
        self.assertRegex(lines[1], "^400 .*unsignable-payload.*ECDSA")
        self.assertEqual(lines[2], "404")


class Aws(StandIn):
    """Any service but S3: it hashes the body itself, and encodes the path twice. It echoes the session token."""

    host = "aws.test"

    def answer(self, request):
        names, signature = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", request.headers["Authorization"]).groups()
        signed = AWSRequest(request.method, f"https://aws.test{request.path}?{request.query}", data=request.body,
                            headers={name: request.headers[name] for name in names.split(";")})
        signed.context["timestamp"] = request.headers["X-Amz-Date"]
        signer = SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "lambda", "us-east-1")
        expected = signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed)
        if signature != expected or request.headers.get_all("X-Amz-Security-Token") != [SESSION_TOKEN]:
            return 403, {"message": "The request signature we calculated does not match"}
        return 200, {"bytes": len(request.body), "echo": SESSION_TOKEN}


class OtherServices(Case):
    POLICY = signing("aws.test", "lambda")
    KEYS = {"aws": f"{ACCESS_KEY}:{SECRET_KEY}:{SESSION_TOKEN}"}

    def setUp(self):
        super().setUp()
        self.aws = self.serve(Aws)

    def test_a_body_with_no_stated_hash_and_a_session_token(self):
        run = self.succeed(self.POLICY, with_python("""
import boto3
client = boto3.client("lambda", endpoint_url="https://aws.test", aws_access_key_id="own", aws_secret_access_key="own",
                      aws_session_token="the sandbox's own")
for size in 0, 7, 3 << 20:
    reply = client.invoke(FunctionName="arn:aws:lambda:f", Qualifier="$LATEST", Payload=b"x" * size)
    print(reply["Payload"].read().decode())
"""), secrets=self.KEYS, flags=FLAGS)
        self.assertEqual([json.loads(line)["bytes"] for line in run.result.stdout.splitlines()], [0, 7, 3 << 20])
        self.assertNotIn(SESSION_TOKEN, run.result.stdout)

    def test_such_a_body_in_either_version_of_http_and_its_limit(self):
        post = "head -c {} /dev/zero | curl -sSo /dev/null -w '%{{http_code}} ' {} https://aws.test --data-binary @-\n"
        ways = ["--http1.1", "--http1.1 -H 'Transfer-Encoding: chunked'", "--http2"]
        run = self.succeed(self.POLICY,
                           "".join(post.format(size, way) for size in ("2M", "33M") for way in ways) + "true",
                           secrets=self.KEYS)
        self.assertEqual(run.result.stdout.split()[:4], ["200", "200", "200", "400"])
        self.assertEqual([record["reason"] for record in run.records("inspect")],
                         3 * ["allowed"] + 3 * ["unsignable-payload"])
        self.assertEqual([len(request.body) for request in self.aws.requests], 3 * [2 << 20])

    def test_what_reaches_past_a_rules_paths_is_not_signed(self):
        ways = ["-H 'X-Amz-Copy-Source: /other/key'", "-H 'x-amz-acl: public-read'", "-H 'x-amz-grant-read: id=1'",
                "-G -d x-amz-%63opy-source=other", "-H 'x-amz-acl: private'"]
        script = "".join(f"curl -sS -X PUT {way} https://aws.test/mine/key\n" for way in ways)
        run = self.succeed(signing("aws.test", "lambda", http=[{"paths": ["/mine/*"]}]), script, secrets=self.KEYS)
        self.assertEqual(run.result.stdout.count("is not signed under a rule that lists paths"), 4)
        self.assertEqual([request.headers["x-amz-acl"] for request in self.aws.requests], ["private"])
        self.succeed(self.POLICY, script, secrets=self.KEYS)
        self.assertEqual(len(self.aws.requests), 1 + len(ways))

    def test_a_value_that_is_no_pair_of_keys(self):
        run = Run(self.POLICY, "curl -sS https://aws.test/", secrets={"aws": SECRET_KEY}).wait()
        self.assertRegex(run.result.stdout, "credential-unavailable.*ACCESS_KEY_ID:SECRET_ACCESS_KEY")
        self.assertEqual(self.aws.requests, [])
