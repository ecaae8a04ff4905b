"""Runs in the guest: the origin that pods call, and the port on which the tests run commands on the node."""

import base64
import hashlib
import hmac
import itertools
import json
import ssl
import subprocess
import sys
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])
STATE = json.loads((FOLDER / "cluster.json").read_text())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, text, status=200):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


class Origin(Handler):
    """Answers with a digest of the key that it got, which a sandbox may see."""

    def do_GET(self):
        with open("/var/log/origin.log", "a") as log:
            print(self.headers["Host"], self.path, self.client_address[0], file=log)
        if self.path == "/stream":
            return self.stream()
        self.reply(f"key:{hashlib.sha256(self.headers.get('x-api-key', '').encode()).hexdigest()[:12]}\n")

    def do_POST(self):
        """An OAuth server, whose tokens say who asked: the client, and the pod whose token it showed."""
        form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path == "/revoke":
            with open("/run/revoked", "a") as log:
                print(form["token"], file=log)
            return self.reply("")
        if form.get("client_secret") != f"secret-of-{form['client_id']}":
            return self.reply('{"error": "invalid_client"}', 401)
        token = f"minted-by-{form['client_id']}"
        if "subject_token" in form:
            claims = json.loads(base64.urlsafe_b64decode(form["subject_token"].split(".")[1] + "=="))
            token += f"-for-{claims['kubernetes.io']['pod']['name']}-{claims['aud'][0]}"
        self.reply(json.dumps({"access_token": token, "token_type": "Bearer", "expires_in": 36000}))

    def stream(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for count in itertools.count():
            if Path("/run/end-streams").exists():
                break
            line = f"{count}\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
            time.sleep(1)
        self.wfile.write(b"0\r\n\r\n")


class Commands(Handler):
    def do_POST(self):
        script = self.rfile.read(int(self.headers["Content-Length"]))
        # Any user of the host can reach this port, and the guest sees the host's files.
        if not hmac.compare_digest(self.headers.get("Authorization", ""), STATE["token"]):
            return self.reply("", 403)
        done = subprocess.run(["bash", "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, errors="replace")
        self.reply(json.dumps([done.returncode, done.stdout]))


def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(FOLDER / "origin.pem", FOLDER / "origin.key")
    origin = ThreadingHTTPServer(("192.0.2.10", 443), Origin, bind_and_activate=False)
    commands = ThreadingHTTPServer(("10.0.2.15", STATE["ports"]["commands"]), Commands, bind_and_activate=False)
    for server in origin, commands:
        # HTTPServer's own binding looks its address up.
        server.socket.bind(server.server_address)
        server.socket.listen(64)
    origin.socket = context.wrap_socket(origin.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=origin.serve_forever).start()
    commands.serve_forever()


main()
