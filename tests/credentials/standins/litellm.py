"""A LiteLLM gateway: its key routes with their errors, and one model route that checks a key's scope."""

import secrets
import time
from types import SimpleNamespace

from standins.server import StandIn

ADMIN_KEY = "sk-admin-" + secrets.token_hex(16)
EDGE = "edge-" + secrets.token_hex(16)
FIELDS = {"key_alias": str, "key_type": str, "duration": str, "models": list, "max_budget": (int, float),
          "rpm_limit": int, "tpm_limit": int, "max_parallel_requests": int, "team_id": str}
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def error(status, message):
    return status, {"error": {"message": message, "type": "auth_error", "param": "None", "code": str(status)}}


def expiry_after(duration):
    return time.time() + int(duration[:-1]) * UNITS[duration[-1]]


class Gateway(StandIn):
    host = "gateway.corp.example"

    def __init__(self):
        super().__init__()
        self.admin_key = ADMIN_KEY
        self.keys = {}

    def alive(self):
        return [value for value, key in self.keys.items() if not key.deleted and time.time() < key.expiry]

    def answer(self, request):
        if request.path == "/v1/messages":
            return self.message(request)
        routes = {"/key/generate": self.generate, "/key/update": self.update, "/key/delete": self.delete}
        if request.method != "POST" or request.path not in routes:
            return 404, {"detail": "Not Found"}
        if request.bearer() != self.admin_key:
            return error(401, f"Authentication Error, Invalid proxy server token passed. Received {request.bearer()}")
        return routes[request.path](request.json())

    def generate(self, body):
        if any(not isinstance(value, FIELDS.get(name, ())) for name, value in body.items()):
            return 422, {"detail": [{"msg": "Input is not valid"}]}
        if any(key.asked["key_alias"] == body["key_alias"] and not key.deleted for key in self.keys.values()):
            return error(400, "Unique key aliases across all keys are required.")
        value = "sk-" + secrets.token_urlsafe(16)
        self.keys[value] = SimpleNamespace(asked=body, expiry=expiry_after(body["duration"]), deleted=False)
        return 200, {**body, "key": value}

    def update(self, body):
        key = self.keys.get(body["key"])
        if key is None or key.deleted:
            return error(404, "Key not found")
        key.expiry = expiry_after(body["duration"])
        return 200, {"key": body["key"]}

    def delete(self, body):
        assert isinstance(body["key_aliases"], list)
        found = [key for key in self.keys.values() if key.asked["key_alias"] in body["key_aliases"] and not key.deleted]
        for key in found:
            key.deleted = True
        return (200, {"deleted_keys": body["key_aliases"]}) if found else error(404, "{'error': 'No keys found'}")

    def message(self, request):
        value = request.headers["x-api-key"]
        if request.headers["x-edge-auth"] != f"Bearer {EDGE}":
            return error(403, "the edge refuses this request")
        if value not in self.alive():
            return error(401, "Authentication Error")
        models = self.keys[value].asked.get("models")
        if models and request.json()["model"] not in models:
            return error(401, "key not allowed to access model")
        return 200, {"content": "hello from the model"}
