"""An S3 client that uploads in signed chunks, framed as AWS's SDK for .NET frames them. It also runs in a sandbox."""

import base64
import hashlib
import hmac
import http.client
import time
import zlib

CHUNKS = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
CHUNK_BYTES = 81920


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Client:
    def __init__(self, access_key, secret_key, tls=None):
        self.access_key, self.tls = access_key, tls
        self.time = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self.scope = f"{self.time[:8]}/us-east-1/s3/aws4_request"
        self.key = f"AWS4{secret_key}".encode()
        for part in self.scope.split("/"):
            self.key = hmac.digest(self.key, part.encode(), "sha256")

    def sign(self, suffix, *lines):
        text = "\n".join([f"AWS4-HMAC-SHA256{suffix}", self.time, self.scope, *lines])
        return hmac.digest(self.key, text.encode(), "sha256").hex()

    def send(self, method, path, headers=(), body=lambda signature: b""):
        """Gives the status and the body of the reply. `body` takes the request's signature."""
        headers = {"host": "s3.test", "x-amz-date": self.time, "x-amz-content-sha256": sha256(b""), **dict(headers)}
        names = sorted(headers)
        canonical = [method, path, "", *(f"{name}:{headers[name]}" for name in names), "", ";".join(names),
                     headers["x-amz-content-sha256"]]
        signature = self.sign("", sha256("\n".join(canonical).encode()))
        headers["authorization"] = (f"AWS4-HMAC-SHA256 Credential={self.access_key}/{self.scope}, "
                                    f"SignedHeaders={';'.join(names)}, Signature={signature}")
        connection = http.client.HTTPSConnection("s3.test", context=self.tls)
        connection.request(method, path, body(signature), headers)
        reply = connection.getresponse()
        answer = reply.status, reply.read()
        connection.close()
        return answer

    def upload(self, path, data, trailer, spoilt_chunk=None):
        def body(signature):
            parts = []
            for number, at in enumerate([*range(0, len(data), CHUNK_BYTES), len(data)]):
                chunk = data[at:at + CHUNK_BYTES]
                signature = self.sign("-PAYLOAD", signature, sha256(b""), sha256(chunk))
                stated = signature[::-1] if number == spoilt_chunk else signature
                parts += [f"{len(chunk):X};chunk-signature={stated}\r\n".encode(), chunk, b"\r\n"]
            if trailer:
                line = "x-amz-checksum-crc32:" + base64.b64encode(zlib.crc32(data).to_bytes(4, "big")).decode()
                signature = self.sign("-TRAILER", signature, sha256(f"{line}\n".encode()))
                parts.insert(-1, f"{line}\r\nx-amz-trailer-signature:{signature}\r\n".encode())
            return b"".join(parts)

        headers = {"content-encoding": "aws-chunked", "x-amz-decoded-content-length": str(len(data)),
                   "x-amz-content-sha256": CHUNKS}
        if trailer:
            headers.update({"x-amz-content-sha256": f"{CHUNKS}-TRAILER", "x-amz-trailer": "x-amz-checksum-crc32"})
        return self.send("PUT", path, headers, body)
