"""Lays out one package each for npm, pip and apt, as files that nginx serves."""

import base64
import functools
import hashlib
import io
import json
import tarfile
import zipfile
from email.utils import formatdate

from testbed import SERVED, TOP, call, write


def add_npm_package(root, url):
    manifest = {"name": "@acme/widget", "version": "1.0.0"}
    source = TOP / "npm-source"
    write(source / "package.json", json.dumps(manifest))
    write(source / "index.js", "console.log('widget from npm')")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(source, "package")
    write(root / "tarballs/widget-1.0.0.tgz", packed.getvalue())
    digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    manifest["dist"] = {"tarball": f"{url}/tarballs/widget-1.0.0.tgz", "integrity": f"sha512-{digest}"}
    write(root / "@acme/widget",
          json.dumps({"name": "@acme/widget", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}))


def add_wheel(root):
    name = "widget-1.0-py3-none-any.whl"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr("widget.py", "print('widget from pip')")
        wheel.writestr("widget-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: widget\nVersion: 1.0\n")
        wheel.writestr("widget-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("widget-1.0.dist-info/RECORD", "")
    write(root / "wheels" / name, packed.getvalue())
    digest = hashlib.sha256(packed.getvalue()).hexdigest()
    write(root / "simple/widget/index.html", f'<!DOCTYPE html><a href="/wheels/{name}#sha256={digest}">{name}</a>')


def add_deb(root):
    source, folder = TOP / "deb-source", root / "debian"
    write(source / "DEBIAN/control", "Package: widget\nVersion: 1.0+1~a\nArchitecture: all\n"
                                     "Maintainer: test <test@example.test>\nDescription: widget from apt\n")
    folder.mkdir()
    call("dpkg-deb", "--build", source, folder)
    index = call("dpkg-scanpackages", ".", cwd=folder).encode()
    write(folder / "Packages", index)
    write(folder / "Release",
          f"Date: {formatdate(usegmt=True)}\nSHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n")


@functools.cache
def lay_out():
    for name in "registry", "private-registry":
        add_npm_package(SERVED / name, f"https://{name}.test")
        add_wheel(SERVED / name)
        add_deb(SERVED / name)
