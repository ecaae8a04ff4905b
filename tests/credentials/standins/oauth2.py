"""An authorisation server, as RFC 6749, RFC 8693 and RFC 7009 describe it."""

import base64
import secrets
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote_plus

from standins.server import StandIn

CLIENT = "agent:runner"
CLIENT_SECRET = "with space+plus%&" + secrets.token_hex(8)
SUBJECT_TOKEN = "subject-" + secrets.token_hex(16)
EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


class Login(StandIn):
    host = "login.test"

    def __init__(self):
        super().__init__()
        self.tokens = {}
        self.lifetime = 300
        self.repeats_token = False
        self.says = {}  # fields of a token's reply, in place of the usual

    def alive(self):
        return [value for value, token in self.tokens.items() if not token.revoked]

    def answer(self, request):
        if request.headers["Content-Type"] != "application/x-www-form-urlencoded":
            return 400, {"error": "invalid_request"}
        form = dict(parse_qsl(request.body.decode(), strict_parsing=True))
        client = [form.get("client_id"), form.get("client_secret")]
        if basic := request.headers["Authorization"]:
            if "client_secret" in form:
                return 400, {"error": "invalid_request", "error_description": "more than one way to authenticate"}
            client = [unquote_plus(part) for part in base64.b64decode(basic[6:]).decode().split(":")]
        if client != [CLIENT, CLIENT_SECRET]:
            return 401, {"error": "invalid_client"}
        if request.path == "/revoke":
            self.tokens.get(form["token"], SimpleNamespace()).revoked = True
            return 200, b""
        if form["grant_type"] not in ("client_credentials", EXCHANGE):
            return 400, {"error": "unsupported_grant_type"}
        has_subject = form.get("subject_token") == SUBJECT_TOKEN and "subject_token_type" in form
        if form["grant_type"] == EXCHANGE and not has_subject:
            return 400, {"error": "invalid_request", "error_description": "the subject token is not valid"}
        if not set(form.get("scope", "").split()) <= {"read", "write"}:
            return 400, {"error": "invalid_scope"}
        reply = {"access_token": self.issue(form), "token_type": "Bearer", "expires_in": self.lifetime, **self.says}
        return 200, {**reply, "refresh_token": self.issue(form)} if form["grant_type"] == EXCHANGE else reply

    def issue(self, form):
        if self.repeats_token and self.alive():
            return self.alive()[0]
        value = secrets.token_urlsafe(24)
        self.tokens[value] = SimpleNamespace(form=form, revoked=False)
        return value
