"""AWS as Vault's engine uses it, IAM and STS, and one object that a key can read once it is known."""

import re
import secrets
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl

from standins.server import StandIn


def xml(**elements):
    return "".join(f"<{name}>{content}</{name}>" for name, content in elements.items())


class Aws(StandIn):
    host = "aws.test"

    def __init__(self):
        super().__init__()
        self.keys = {}
        self.lag = 0  # the seconds for which an IAM user's new key is unknown
        self.used, self.too_early = [], []

    def alive(self):
        return [name for name, key in self.keys.items() if not key.deleted]

    def answer(self, request):
        if request.path == "/object":
            return self.read_object(re.search(r"Credential=(\w+)/", request.headers["Authorization"])[1])
        form = dict(parse_qsl(request.body.decode()))
        action = form["Action"]
        body = xml(**{f"{action}Response": xml(**{f"{action}Result": self.act(action, form)})})
        return 200, body.encode(), {"Content-Type": "text/xml"}

    def read_object(self, name):
        self.used.append(name)
        if time.time() < self.keys[name].known_at:
            self.too_early.append(name)
        elif name in self.alive():
            return 200, b"the object"
        return 403, xml(Error=xml(Code="InvalidAccessKeyId")).encode()

    def make_key(self, prefix, user=None, lag=0):
        name = prefix + secrets.token_hex(8).upper()
        self.keys[name] = SimpleNamespace(user=user, known_at=time.time() + lag, deleted=False)
        return xml(AccessKeyId=name, SecretAccessKey=secrets.token_hex(20))

    def act(self, action, form):
        if action == "CreateAccessKey":
            return xml(AccessKey=self.make_key("AKIA", form["UserName"], self.lag))
        if action == "ListAccessKeys":
            owned = [name for name in self.alive() if self.keys[name].user == form["UserName"]]
            return xml(AccessKeyMetadata="".join(xml(member=xml(AccessKeyId=name)) for name in owned))
        if action == "DeleteAccessKey":
            self.keys[form["AccessKeyId"]].deleted = True
        if action in ("AssumeRole", "GetFederationToken", "GetSessionToken"):
            end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
            return xml(Credentials=self.make_key("ASIA") + xml(SessionToken=secrets.token_hex(100), Expiration=end),
                       AssumedRoleUser=xml(Arn="arn:aws:sts::123456789012:assumed-role/reader/vault"))
        return ""
