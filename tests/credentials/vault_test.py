"""Against a real Vault. Stand-ins are behind its Kubernetes login, and its Consul and AWS engines."""

import json
import os
import ssl
import time
import urllib.error
import urllib.request
import uuid

import jwt

from fronts import CURL, Case, Sandbox, finish, policy
from standins import aws, github
from standins.server import StandIn
from testbed import ADDRESSES, AUTHORITY, CERTIFICATE, KEY, start_server, wait_for, write

ROOT = "root-token-of-the-test"
ACCOUNT = {"namespace": "agents", "serviceaccount": {"name": "runner", "uid": str(uuid.uuid4())}}
RULES = """
path "secret/data/agents/*" { capabilities = ["read"] }
path "consul/creds/*" { capabilities = ["read"] }
path "aws/*" { capabilities = ["read"] }
path "identity/oidc/token/*" { capabilities = ["read"] }
"""


def vault(method, path, body=None):
    request = urllib.request.Request(f"https://vault.test:8200/v1/{path}", json.dumps(body).encode() if body else None,
                                     {"X-Vault-Token": ROOT}, method=method)
    with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=AUTHORITY)) as reply:
        return json.loads(reply.read() or "{}")


def is_ready():
    try:
        return "secret/" in vault("GET", "sys/mounts") and vault("GET", "secret/config")
    except urllib.error.HTTPError:
        return False


def tokens():
    return set(vault("LIST", "auth/token/accessors")["data"]["keys"])


def pod_token(account=ACCOUNT):
    now = int(time.time())
    return jwt.encode({"aud": ["vault"], "iss": "https://cluster.test", "iat": now, "exp": now + 600,
                       "sub": f"system:serviceaccount:{account['namespace']}:runner", "kubernetes.io": account},
                      github.app_key(), "RS256")


def mount_aws():
    """Each role has the name of its credential type."""
    vault("POST", "sys/mounts/aws", {"type": "aws"})
    vault("POST", "aws/config/root", {"access_key": "AKIAVAULTSOWNKEY0000", "secret_key": "vault", "region": "us-east-1",
                                      "iam_endpoint": "https://aws.test", "sts_endpoint": "https://aws.test",
                                      "sts_region": "us-east-1", "max_retries": 0})
    rights = {"policy_document": json.dumps({"Version": "2012-10-17", "Statement": []})}
    for kind, fields in [("iam_user", rights), ("federation_token", rights), ("session_token", {}),
                         ("assumed_role", {"role_arns": ["arn:aws:iam::123456789012:role/reader"]})]:
        vault("POST", f"aws/roles/{kind}", {"credential_type": kind, **fields})


class Cluster(StandIn):
    """Kubernetes' TokenReview, and Consul's tokens."""

    host = "cluster.test"

    def __init__(self):
        super().__init__()
        self.tokens = {}

    def answer(self, request):
        if request.path.endswith("/tokenreviews"):
            claims = jwt.decode(request.json()["spec"]["token"], github.public_key(), ["RS256"], audience="vault")
            user = {"username": claims["sub"], "uid": claims["kubernetes.io"]["serviceaccount"]["uid"]}
            return 201, {"status": {"authenticated": True, "user": user, "audiences": ["vault"]}}
        if request.method == "DELETE":
            self.tokens.pop(request.path.rpartition("/")[2], None)
            return 200, True
        accessor = str(uuid.uuid4())
        self.tokens[accessor] = str(uuid.uuid4())
        return 200, {"AccessorID": accessor, "SecretID": self.tokens[accessor]}


class Vault(Case):
    @classmethod
    def setUpClass(cls):
        address = ADDRESSES["vault.test"]
        listener = write(f'listener "tcp" {{\n address = "{address}:8200"\n'
                         f' tls_cert_file = "{CERTIFICATE}"\n tls_key_file = "{KEY}"\n}}\n', "listener.hcl")
        server = start_server("vault", (address, 8200), "server", "-dev", "-dev-no-store-token",
                              f"-dev-root-token-id={ROOT}", "-dev-listen-address=127.0.0.1:8300", f"-config={listener}",
                              env={**os.environ, "SSL_CERT_FILE": str(AUTHORITY)})
        cls.addClassCleanup(server.wait)
        cls.addClassCleanup(server.kill)
        wait_for("Vault", is_ready)
        vault("PUT", "sys/policies/acl/agents", {"policy": RULES})
        vault("PUT", "sys/policies/acl/revoker", {"policy": 'path "sys/leases/revoke" { capabilities = ["update"] }'})
        vault("POST", "sys/mounts/consul", {"type": "consul"})
        vault("POST", "consul/config/access",
              {"address": "cluster.test:443", "scheme": "https", "token": "manager", "ca_cert": AUTHORITY.read_text()})
        vault("POST", "consul/roles/long", {"consul_policies": ["read"], "ttl": "1h"})
        vault("POST", "consul/roles/short", {"consul_policies": ["read"], "ttl": "4s", "max_ttl": "8s"})
        mount_aws()
        vault("POST", "sys/auth/kubernetes", {"type": "kubernetes"})
        vault("POST", "auth/kubernetes/config",
              {"kubernetes_host": "https://cluster.test", "disable_local_ca_jwt": True,
                                                 "kubernetes_ca_cert": AUTHORITY.read_text()})
        vault("POST", "auth/kubernetes/role/runner",
              {"bound_service_account_names": "runner", "bound_service_account_namespaces": "agents",
               "audience": "vault", "token_policies": "agents", "token_ttl": "1h"})
        token = vault("POST", "auth/token/create", {"policies": ["agents", "revoker"]})["auth"]["client_token"]
        cls.secrets = {"vault-token": token}

    def setUp(self):
        super().setUp()
        self.cluster, self.aws = self.serve(Cluster), self.serve(aws.Aws)

    @staticmethod
    def policy(path, field, credential=(), egress=None, **fields):
        login = fields if "role" in fields else {"tokenSecret": "vault-token", **fields}
        return policy({"vault": {"url": "https://vault.test:8200", "path": path, "field": field, **login},
                       **dict(credential)}, egress=egress)

    def aws_policy(self, kind="iam_user", ttl="1h", **fields):
        vault("POST", "aws/config/lease", {"lease": ttl, "lease_max": ttl})
        inject = [{"credential": "key", "sigv4": {"region": "us-east-1", "service": "s3"}}]
        return self.policy(f"aws/creds/{kind}", ["access_key", "secret_key", "session_token"],
                           egress=[{"hosts": ["aws.test"], "inject": inject}], **fields)

    def test_kv_is_read_and_read_again(self):
        vault("POST", "secret/data/agents/api", {"data": {"user": "robot", "password": "the-first-password\n"}})
        sandbox = self.start_agent().add(self.policy("secret/data/agents/api", ["user", "password"], duration="5s"),
                                         self.secrets)
        self.assertEqual((sandbox.get(), self.api.last_key()), ("200", "robot:the-first-password"))
        vault("POST", "secret/data/agents/api", {"data": {"user": "robot", "password": "the-second-password"}})
        wait_for("the new version",
                 lambda: sandbox.get() == "200" and self.api.last_key() == "robot:the-second-password")

    def test_a_value_too_short_to_mask_needs_mask_false(self):
        vault("POST", "secret/data/agents/pin", {"data": {"pin": "4711"}})
        run = self.refuse(self.policy("secret/data/agents/pin", "pin"), "`mask: false`", secrets=self.secrets)
        self.assertRegex(run.result.stderr, 'credential "key".*too short to mask')
        sandbox = self.start_agent().add(self.policy("secret/data/agents/pin", "pin", {"mask": False}), self.secrets)
        self.assertEqual((sandbox.get(), self.api.last_key()), ("200", "4711"))
        self.assertIn("too short to mask",
                      sandbox.update("--policy", write(self.policy("secret/data/agents/pin", "pin"))).stderr)

    def test_a_pair_of_keys_with_a_short_secret_part_is_refused(self):
        vault("POST", "secret/data/agents/s3", {"data": {"id": "the-public-access-key", "secret": "password"}})
        inject = [{"credential": "key", "sigv4": {"region": "us-east-1", "service": "s3"}}]
        path, fields = "secret/data/agents/s3", ["id", "secret"]
        self.refuse(self.policy(path, fields, egress=[{"hosts": ["aws.test"], "inject": inject}]), "too short to mask",
                    secrets=self.secrets)
        self.succeed(self.policy(path, fields), secrets=self.secrets)

    def test_a_new_iam_key_is_used_only_once_aws_knows_it(self):
        self.aws.lag = 5
        run = self.succeed(self.aws_policy(), "curl -sS https://aws.test/object", secrets=self.secrets)
        self.assertEqual(run.result.stdout, "the object")
        self.assertEqual((len(run.records("revoke")), self.aws.alive()), (1, []))

    def test_an_iam_key_serves_until_its_successor_works_even_across_a_restart(self):
        self.aws.lag = 3
        agent = self.start_agent()
        sandbox = agent.add(self.aws_policy(ttl="9s", delay=3, credential={"mint": "firstUse"}), self.secrets)

        def key_in_use():
            sandbox.get("https://aws.test/object")
            return self.aws.used[-1:]

        [first] = wait_for("the first key", key_in_use)
        agent.await_record("mint", 2)
        agent.stop()
        agent.start()
        wait_for("a successor", lambda: key_in_use() != [first])
        wait_for("the first key's revocation", lambda: first not in self.aws.alive())
        self.assertEqual(self.aws.too_early, [])
        sandbox.remove()
        agent.await_empty_journal()
        wait_for("every key to go", lambda: not self.aws.alive())

    def test_a_key_that_waits_is_in_the_journal_and_leaves_time_for_a_successor(self):
        self.refuse(self.aws_policy(ttl="29s"), "the lease lasts 29 s, and its key is used only after 10 s",
                    secrets=self.secrets)
        agent = self.start_agent()
        adding = Sandbox(agent).start_adding(self.aws_policy(ttl="200s", delay=60), self.secrets)
        agent.await_record("mint")
        [folder] = agent.journal()
        wait_for("the report to be taken in", lambda: not (folder / "report").exists())
        agent.stop()
        lease = json.loads((folder / "lease.json").read_text())
        self.assertEqual((lease["expiry"] - lease["due"], finish(adding).returncode), (120_000, 1))
        self.assertEqual(len(self.aws.alive()), 1)
        agent.start()
        agent.await_empty_journal()
        self.assertEqual(self.aws.alive(), [])

    def endings(self, run):
        return [record["action"] for record in run.records() if record["layer"] == "credential"][1:]

    def test_sts_keys_are_used_at_once_and_recorded_as_left(self):
        login = {"role": "runner", "jwtSecret": "jwt"}
        for kind, fields in ("assumed_role", {}), ("federation_token", {}), ("session_token", {}), ("assumed_role", login):
            with self.subTest(kind, **fields):
                before = tokens()
                run = self.succeed(self.aws_policy(kind, **fields), "curl -sS https://aws.test/object",
                                   secrets={**self.secrets, "jwt": pod_token()})
                self.assertEqual((run.result.stdout, self.endings(run)), ("the object", ["lease-left"]))
                self.assertNotIn("first used after", run.records("mint")[0]["detail"])
                self.assertIn(self.aws.used[-1], self.aws.alive())
                wait_for("any login to go", lambda: tokens() <= before)

    def test_a_value_with_no_lease_is_recorded_as_left_and_keeps_its_own_expiry(self):
        vault("POST", "secret/data/agents/left", {"data": {"token": "a-value-that-stays-valid"}})
        vault("POST", "identity/oidc/key/agents", {"allowed_client_ids": ["*"]})
        vault("POST", "identity/oidc/role/agents", {"key": "agents", "ttl": "90s"})
        login = {"role": "runner", "jwtSecret": "jwt"}
        for path, fields, term in [("secret/data/agents/left", {}, 600), ("secret/data/agents/left", login, 600),
                                   ("identity/oidc/token/agents", login, 90)]:
            with self.subTest(path, **fields):
                run = self.succeed(self.policy(path, "token", **fields), secrets={**self.secrets, "jwt": pod_token()})
                self.assertEqual((run.records("mint")[0]["detail"], self.endings(run)),
                                 (f"valid for {term} s", ["lease-left"]))

    def test_each_refusal_names_its_cause(self):
        vault("POST", "secret/data/agents/one", {"data": {"key": "value", "copy": self.secrets["vault-token"]}})
        for path, field, cause in [("secret/data/agents/one", "other", "has no field other"),
                                   ("secret/data/agents/none", "key", "has nothing at secret/data/agents/none"),
                                   ("secret/data/others/one", "key", "permission denied"),
                                   ("auth/token/lookup-self", ["id", "id"], "auth/ and sys/ hold"),
                                   ("sys/mounts", "id", "auth/ and sys/ hold"),
                                   ("secret/data/agents/one", ["key", "copy"], "holds the root key"),
                                   ("consul/creds/long", "other", "has no field other")]:
            with self.subTest(cause):
                self.refuse(self.policy(path, field), cause, secrets=self.secrets)
        self.assertEqual((len(self.cluster.seen("/acl/token")), self.cluster.tokens), (1, {}))

    def test_a_dynamic_secret_ends_with_the_run(self):
        run = self.succeed(self.policy("consul/creds/long", "token"), CURL, secrets=self.secrets)
        self.assertEqual(len(self.api.last_key()), 36)
        self.assertEqual((len(run.records("revoke")), len(self.cluster.seen("/acl/token")), self.cluster.tokens),
                         (1, 1, {}))

    def test_a_lease_is_renewed_and_at_its_maximum_succeeded(self):
        agent = self.start_agent()
        for text, secrets in [(self.policy("consul/creds/short", "token"), self.secrets),
                              (self.policy("consul/creds/short", "token", role="runner", jwtSecret="jwt"),
                               {"jwt": pod_token()})]:
            agent.add(text, secrets)
        first = {record["lease"] for record in agent.records("mint")[:2]}
        wait_for("both to be renewed",
                 lambda: len({record["sandbox"]["name"] for record in agent.records("renew")}) == 2)
        wait_for("both to be succeeded", lambda: first <= {record["lease"] for record in agent.records("revoke")})
        for sandbox in agent.status()["sandboxes"]:
            agent.cli("sandbox", "remove", sandbox["name"])
        agent.await_empty_journal()
        self.assertGreaterEqual(len(self.cluster.seen("/acl/token")), 4)
        wait_for("Consul's tokens to go", lambda: not self.cluster.tokens)

    def test_a_pod_logs_in_with_its_own_token(self):
        issuer = {"name": "vault", "namespaces": ["*"],
                  "vault": {"url": "https://vault.test:8200", "role": "runner", "path": "consul/creds/*"}}
        agent, before = self.start_agent(issuers=[issuer]), tokens()
        own = self.policy("consul/creds/long", "token", role="runner")
        self.assertIn("goes only to an issuer",
                      agent.post(Sandbox(agent), policy=own, podTokens={"vault": pod_token()})["error"])
        self.assertEqual(self.cluster.requests, [])
        text = policy({"vault": {"issuer": "vault", "path": "consul/creds/long", "field": "token"}})
        stranger = pod_token({**ACCOUNT, "namespace": "others"})
        self.assertIn("cannot log in to Vault",
                      agent.post(Sandbox(agent), policy=text, podTokens={"vault": stranger})["error"])
        sandbox = Sandbox(agent)
        agent.post(sandbox, policy=text, podTokens={"vault": pod_token()})
        self.assertEqual((sandbox.get(), list(self.cluster.tokens.values())), ("200", [self.api.last_key()]))
        [login] = tokens() - before
        sandbox.remove()
        agent.await_empty_journal()
        wait_for("the login and its lease to go", lambda: login not in tokens() and not self.cluster.tokens)

    def test_a_login_that_is_gone_already_counts_as_revoked(self):
        agent, before = self.start_agent(), tokens()
        sandbox = agent.add(self.policy("consul/creds/long", "token", role="runner", jwtSecret="jwt"),
                            {"jwt": pod_token()})
        vault("POST", "auth/token/revoke-accessor", {"accessor": (tokens() - before).pop()})
        sandbox.remove()
        self.assertIn("no longer had it", agent.await_record("revoke")["detail"])

    def test_the_login_is_revoked_when_a_secrets_reply_was_lost(self):
        agent, stall = self.start_agent(), self.cluster.stall("/acl/token")
        text = self.policy("consul/creds/long", "token", role="runner", jwtSecret="jwt")
        before = tokens()
        adding = Sandbox(agent).start_adding(text, {"jwt": pod_token()})
        stall.wait()
        [login] = tokens() - before
        agent.stop(minters_too=True)
        adding.communicate()
        stall.release()
        agent.start()
        agent.await_empty_journal()
        self.assertEqual((login in tokens(), agent.records("lease-lost")), (False, []))
