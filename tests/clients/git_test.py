"""git and Git LFS, against git http-backend."""

import os

import testbed
from origins import repositories, web
from origins.repositories import IDENTITY
from sandbox import ClientTest
from testbed import BASIC, SERVED

URL = "https://github.com/acme/app.git"
OBJECTS = "github-cloud.githubusercontent.com"


class Git(ClientTest):
    def setUp(self):
        super().setUp()
        for name in "acme/app", "acme/other":
            repositories.make(name, {"README": name})
        self.first = repositories.head("acme/app")
        self.read_only = self.example("one-repository", "github", repository="acme/app")
        self.writable = self.policy(
            {"hosts": ["github.com"], "git": {"fetch": ["acme/app"], "push": ["acme/app"]},
             "inject": [{"credential": "token", "basic": "x-access-token"}]},
            {"hosts": [OBJECTS]})

    def requests(self):
        return self.authenticated("github.com", value=BASIC)

    def commit(self, files):
        """Returns the new commit of a clone in the workspace."""
        self.succeed(self.read_only, "git", "clone", URL)
        for name, content in files.items():
            testbed.write(self.workspace / "app" / name, content)
        head = self.succeed(self.read_only, "sh", "-ec", 'cd app; git add .; git "$@" commit -qm next; git rev-parse @',
                            "sh", *IDENTITY)
        web.take_requests()
        return head.strip()

    def test_clones_in_both_protocol_versions_and_both_http_versions(self):
        for protocol, announced in ("0", ""), ("2", "version=2"):
            for http in "HTTP/1.1", "HTTP/2":
                with self.subTest(protocol=protocol, http=http):
                    folder = protocol + http[-1]
                    self.succeed(self.read_only, "git", "-c", f"protocol.version={protocol}",
                                 "-c", f"http.version={http}", "clone", URL, folder)
                    self.assertEqual((self.workspace / folder / "README").read_text(), "acme/app")
                    self.assertEqual({request["git-protocol"] for request in self.requests()}, {announced})

    def test_clones_no_other_repository(self):
        other = "git", "clone", "https://github.com/acme/other.git"
        self.assertIn("403", self.refuse(self.read_only, *other))
        self.assertEqual(web.take_requests(), [])
        self.succeed(self.example("one-repository", "github", repository="acme/other"), *other)

    def test_pushes_only_where_the_policy_says_so(self):
        head = self.commit({"stolen": "source"})
        for protocol in "02":
            with self.subTest(protocol=protocol):
                push = "git", "-C", "app", "-c", f"protocol.version={protocol}", "push"
                self.assertIn("403", self.refuse(self.read_only, *push))
                self.assertEqual(self.denied_requests(), [("GET", "/acme/app.git/info/refs")])
                self.assertEqual(web.take_requests(), [])
        self.assertEqual(repositories.head("acme/app"), self.first)
        self.succeed(self.writable, *push)
        self.assertEqual(repositories.head("acme/app"), head)

    def test_pushes_50_mib_after_its_probe(self):
        head = self.commit({"large": os.urandom(50 << 20)})
        for http in "HTTP/1.1", "HTTP/2":
            with self.subTest(http=http):
                repositories.make("acme/app", {"README": "acme/app"})
                self.succeed(self.writable, "git", "-C", "app", "-c", f"http.version={http}", "push", "--force")
                probe, pack = [int(request["length"]) for request in self.requests() if request["method"] == "POST"]
                self.assertEqual(probe, 4)
                self.assertGreater(pack, 50 << 20)
                self.assertEqual(repositories.head("acme/app"), head)

    def test_lfs_downloads_but_uploads_only_with_push(self):
        content = os.urandom(3 << 20)
        repositories.make("acme/app", {".gitattributes": "*.bin filter=lfs -text\n",
                                       "model.bin": repositories.large_file(content)})
        self.commit({"stolen.bin": "source"})
        self.assertTrue((self.workspace / "app/model.bin").read_bytes() == content)

        upload = "git", "-C", "app", "lfs", "push", "origin", "main"
        self.refuse(self.read_only, *upload)
        self.assertIn(("POST", "/acme/app.git/info/lfs/objects/batch"), self.denied_requests())
        self.assertEqual(len(os.listdir(SERVED / "lfs")), 1)
        self.succeed(self.writable, *upload)
        self.assertEqual(len(os.listdir(SERVED / "lfs")), 2)

    def test_the_example_reads_the_api_but_not_the_settings(self):
        base = "https://api.github.com/repos/acme"
        output = self.succeed(self.read_only, "curl", "--silent", f"{base}/app/pulls",
                              f"{base}/app/hooks", f"{base}/other/pulls")
        self.assertTrue(output.startswith("{}"), output)
        self.assertEqual([request["target"] for request in self.authenticated("api.github.com")],
                         ["/repos/acme/app/pulls"])
        self.assertEqual(len(self.denied_requests()), 2)
