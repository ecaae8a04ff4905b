"""One release, whose files must agree with each other and work."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def attempt(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def run(*command, **options):
    done = attempt(*command, **options)
    if done.returncode == 77:
        raise unittest.SkipTest(done.stderr.strip())
    assert done.returncode == 0, done
    return done.stdout.strip()


class Release(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.folder, cls.tree = cls.work / "a release", cls.work / "image"
        run(ROOT / "scripts/release", cls.folder.name, cwd=cls.work)
        [cls.deb], [cls.image], [cls.chart], [cls.sbom] = (
            cls.folder.glob(pattern) for pattern in ("*.deb", "*.tar", "*.tgz", "*.cdx.json"))
        cls.version = run("dpkg-deb", "--field", cls.deb, "Version")
        [cls.manifest] = json.loads(run("tar", "-xOf", cls.image, "manifest.json"))
        cls.tree.mkdir()
        run("tar", "-xf", cls.image, *cls.manifest["Layers"], cwd=cls.work)
        run("tar", "-xf", *cls.manifest["Layers"], "-C", cls.tree, cwd=cls.work)

    def test_the_checksums_cover_every_file(self):
        checked = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=self.folder).splitlines()
        self.assertCountEqual(checked, [f"{file.name}: OK" for file in self.folder.glob("[!S]*")])
        self.assertEqual(len(checked), 4)

    def test_the_package_and_the_image_run_that_version(self):
        run("dpkg-deb", "--extract", self.deb, self.work / "package")
        self.assertIn(self.version, run(self.work / "package/usr/bin/postern", "--version"))
        programs = sorted(os.listdir(self.work / "package/usr/bin"))
        self.assertEqual(sorted(os.listdir(self.tree / "usr/bin")), ["bpftool", *programs])
        (self.tree / "proc").mkdir()
        in_image = ["unshare", "--pid", "--fork", "--mount-proc", f"--root={self.tree}"]
        self.assertIn(self.version, run(*in_image, "postern", "--version"))
        self.assertIn("postern starts this program", attempt(*in_image, "postern-kubernetes").stderr)

    def test_the_chart_names_the_image(self):
        helm = Path(run(ROOT / "scripts/conda-tool", "kubernetes-helm=4.2.0", "syft=1.44.0")) / "helm"
        manifests = run(helm, "template", "postern", self.chart, env={"HOME": str(self.work)})
        self.assertEqual(self.manifest["RepoTags"], [f"localhost/postern:{self.version}"])
        self.assertRegex(manifests, rf'image: "?{self.manifest["RepoTags"][0]}"?\n')

    def test_the_sbom_lists_what_is_loaded_and_what_is_compiled_in(self):
        sbom = json.loads(self.sbom.read_text())
        self.assertEqual([sbom["metadata"]["component"][key] for key in ("name", "version")], ["postern", self.version])
        listed = {part["name"]: part["version"] for part in sbom["components"] if part["type"] == "library"}
        self.assertLessEqual(set(os.listdir(self.tree / "var/lib/dpkg/status.d")), set(listed))
        for name in "libbpf1", "libseccomp2", "libcli11-dev":
            self.assertEqual(listed[name], run("dpkg-query", "--show", "--showformat=${Version}", name))
        self.assertRegex(" ".join(listed), r"libboost[\d.]+-dev")

    def test_the_sbom_fits_its_schema(self):
        validator = shutil.copytree(ROOT / "tests/release/npm", self.work / "npm")
        run("npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", cwd=validator)
        sbom = json.loads(self.sbom.read_text())
        self.assertEqual(run("node", "validate.js", input=json.dumps(sbom), cwd=validator), "valid")
        sbom["components"][0]["licenses"] = [{"license": {"id": "no such licence"}}]
        self.assertIn("components/0/licenses", run("node", "validate.js", input=json.dumps(sbom), cwd=validator))

    def test_it_writes_over_nothing_and_ships_no_debugging_build(self):
        self.assertIn("name a new or empty folder", attempt(ROOT / "scripts/release", self.folder).stderr)
        build = self.work / "debug"
        build.mkdir()
        (build / "build.ninja").touch()
        (build / "CMakeCache.txt").write_text("CMAKE_BUILD_TYPE:STRING=Debug\nPOSTERN_SANITIZE:BOOL=OFF\n")
        done = attempt(ROOT / "scripts/release", self.work / "new", env={**os.environ, "POSTERN_BUILD": str(build)})
        self.assertIn("is a debugging or sanitized build", done.stderr)
        self.assertEqual((done.returncode, (self.work / "new").exists()), (1, False))
