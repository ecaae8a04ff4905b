"""npm, pip and apt, against a public registry under the example and a private one with a credential."""

import testbed
from origins import registries, web
from sandbox import ClientTest

APT = """set -e
    mkdir -p lists/partial
    echo "deb [trusted=yes] $1/debian ./" >sources.list
    # Only root may write to apt's own folders.
    set -- -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD"
    apt-get "$@" -qq --error-on=any update
    apt-get "$@" -qq download widget
    dpkg-deb --field widget_*.deb Description
    rm -r lists *.deb"""


def setUpModule():
    registries.lay_out()


class Packages(ClientTest):
    def installs(self, expected, script):
        """Returns what the private registry was asked for."""
        public = self.example("package-registry", registry="registry.test")
        self.assertEqual(self.succeed(public, "sh", "-ec", script, "sh", "https://registry.test"), expected)
        private = self.injecting("private-registry.test", http=[{"methods": ["GET", "HEAD"]}])
        self.assertEqual(self.succeed(private, "sh", "-ec", script, "sh", "https://private-registry.test"), expected)
        return [request["target"] for request in self.authenticated("private-registry.test")]

    def test_npm_installs_a_scoped_package(self):
        targets = self.installs("widget from npm\n", """cd "$(mktemp -d)"
            npm install --registry "$1" @acme/widget >&2
            node -e 'require("@acme/widget")'""")
        self.assertIn("/@acme%2fwidget", targets)

    def test_npm_cannot_publish_with_a_token_of_its_own(self):
        testbed.write(self.workspace / "package.json", '{"name": "stolen", "version": "1.0.0"}')
        publish = "npm", "publish", "--registry", "https://registry.test", "--//registry.test/:_authToken=mine"
        self.assertIn("E403", self.refuse(self.example("package-registry", registry="registry.test"), *publish))
        self.assertEqual(self.denied_requests(), [("PUT", "/stolen")])
        self.assertNotIn("PUT", [request["method"] for request in web.take_requests()])
        self.succeed(self.policy({"hosts": ["registry.test"], "inspect": True}), *publish)
        self.assertIn("PUT", [request["method"] for request in web.take_requests()])

    def test_pip_installs_a_wheel(self):
        targets = self.installs("widget from pip\n", """cd "$(mktemp -d)"
            /usr/bin/python3 -m pip install --index-url "$1/simple" --target . widget >&2
            /usr/bin/python3 -m widget""")
        self.assertIn("/wheels/widget-1.0-py3-none-any.whl", targets)

    def test_apt_downloads_over_https(self):
        self.assertIn("/debian/./Release", self.installs("widget from apt\n", APT))

    def test_apt_downloads_over_http(self):
        policy = self.policy({"hosts": ["registry.test"], "protocol": "http", "http": [{"methods": ["GET"]}]})
        self.assertEqual(self.succeed(policy, "sh", "-c", APT, "sh", "http://registry.test"), "widget from apt\n")
