"""GitHub: the App routes, which verify the JWT and the scope, and git over HTTP for the tokens that they give."""

import base64
import functools
import re
import secrets
import subprocess
import time
from types import SimpleNamespace

import jwt

from standins.server import StandIn
from testbed import call, new_folder

APP_ID = 12
INSTALLATIONS = {77: "acme", 88: "rival"}
REPOSITORIES = ["acme/app", "acme/secrets", "rival/app"]
APP_PERMISSIONS = {"contents": "write", "issues": "write", "metadata": "read"}
LAG_MESSAGES = {401: "Bad credentials", 403: "Resource not accessible by integration", 404: "Not Found"}
SECONDARY_LIMIT = {"message": "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."}
RANKS = ["read", "write", "admin"]


@functools.cache
def app_key(name="app"):
    return call("openssl", "genrsa", "-traditional", "2048")


@functools.cache
def public_key():
    return call("openssl", "rsa", "-pubout", input=app_key())


@functools.cache
def repositories():
    top = new_folder()
    for name in REPOSITORIES:
        folder = top / f"{name}.git"
        call("git", "init", "-q", "-b", "main", folder)
        (folder / "README").write_text(f"this is {name}\n")
        call("git", "-C", folder, "add", ".")
        call("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@test", "commit", "-qm", "Begin")
    return top


class Github(StandIn):
    host = "api.github.com"

    def __init__(self):
        super().__init__()
        self.tokens = {}
        self.lifetime = 3600
        # What the first requests with each new token get, as from replicas that it has not reached; None passes.
        self.lag = []

    def alive(self):
        return [value for value, token in self.tokens.items() if not token.revoked and time.time() < token.expiry]

    def lagging(self, value):
        lag = self.tokens[value].lag if value in self.tokens else []
        status = lag.pop(0) if lag else None
        return status and (status, {"message": LAG_MESSAGES[status]})

    def answer(self, request):
        if request.headers["Host"] == "github.com":
            return self.git(request)
        if not request.headers["User-Agent"]:
            return 403, {"message": "Please make sure your request has a User-Agent header"}
        prefix = "/api/v3" if request.headers["Host"] == "ghe.test" else ""
        route = f"{request.method} {request.path}"
        if lag := self.lagging(request.bearer()):
            return lag
        token = self.tokens.get(request.bearer())
        # Expiry is left out here: on a loaded machine, a test's short-lived token could run out within its mint.
        if (found := re.fullmatch(f"GET {prefix}/repos/([^/]+/[^/]+)", route)) and token and not token.revoked:
            if found[1] not in token.names:
                return 404, {"message": "Not Found"}
            return 200, {"full_name": found[1]}
        if route == f"DELETE {prefix}/installation/token":
            if request.bearer() not in self.alive():
                return 401, {"message": "Bad credentials"}
            self.tokens[request.bearer()].revoked = True
            return 204, b""
        if refusal := self.refuse_jwt(request.bearer()):
            return 401, {"message": refusal}
        if (found := re.fullmatch(f"GET {prefix}/repos/(.+)/installation", route)) and found[1] in REPOSITORIES:
            return 200, {"id": next(key for key, owner in INSTALLATIONS.items() if found[1].startswith(owner))}
        found = re.fullmatch(rf"POST {prefix}/app/installations/(\d+)/access_tokens", route)
        if found and int(found[1]) in INSTALLATIONS:
            return self.make_token(INSTALLATIONS[int(found[1])], request.json())
        return 404, {"message": "Not Found"}

    @staticmethod
    def refuse_jwt(token):
        try:
            claims = jwt.decode(token, public_key(), ["RS256"], options={"require": ["exp", "iat", "iss"]})
        except jwt.InvalidTokenError:
            return "A JSON web token could not be decoded"
        if claims["exp"] > time.time() + 600 or claims["iat"] > time.time():
            return "'Expiration time' claim ('exp') is too far in the future"
        return None if claims["iss"] == APP_ID else "Integration not found"

    def make_token(self, owner, body):
        """As at GitHub, what the request leaves out is granted whole."""
        owned = [name for name in REPOSITORIES if name.startswith(f"{owner}/")]
        names = [f"{owner}/{name}" for name in body.get("repositories", [])] or owned
        permissions = body.get("permissions") or APP_PERMISSIONS
        if not set(names) <= set(owned):
            return 422, {"message": "There is at least one repository that does not exist or is not accessible to "
                                    "the parent installation."}
        if any(name not in APP_PERMISSIONS or RANKS.index(level) > RANKS.index(APP_PERMISSIONS[name])
               for name, level in permissions.items()):
            return 422, {"message": "The permissions requested are not granted to this installation."}
        value = f"ghs_{APP_ID}_" + ".".join(secrets.token_urlsafe(130) for _ in range(3))
        expiry = int(time.time()) + self.lifetime
        self.tokens[value] = SimpleNamespace(names=names, permissions=permissions, expiry=expiry, revoked=False,
                                             lag=list(self.lag))
        return 201, {"token": value, "expires_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expiry)),
                     "permissions": {**permissions, "metadata": "read"}, "repository_selection": "selected",
                     "repositories": [{"full_name": name} for name in names]}

    def git(self, request):
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        user, _, value = login.partition(":")
        if lag := self.lagging(value):
            return lag
        if user != "x-access-token" or value not in self.alive():
            return 401, b"Invalid username or token.", {"WWW-Authenticate": 'Basic realm="GitHub"'}
        owner, name, rest = request.path[1:].split("/", 2)
        name = f"{owner}/{name.removesuffix('.git')}"
        if name not in self.tokens[value].names:
            return 404, b"Repository not found."
        variables = {"GIT_PROJECT_ROOT": str(repositories()), "GIT_HTTP_EXPORT_ALL": "1", "PATH": "/usr/bin",
                     "PATH_INFO": f"/{name}.git/{rest}", "QUERY_STRING": request.query,
                     "REQUEST_METHOD": request.method, "CONTENT_TYPE": request.headers.get("Content-Type", ""),
                     "HTTP_GIT_PROTOCOL": request.headers.get("Git-Protocol", "")}
        output = subprocess.run(["git", "http-backend"], env=variables, input=request.body, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), body, headers
