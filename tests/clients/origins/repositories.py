"""Makes the repositories that git http-backend serves, and stands in for the batch API of Git LFS."""

import hashlib
import shutil

from aiohttp import web

from testbed import SERVED, TOP, call, write

IDENTITY = "-c", "user.name=test", "-c", "user.email=test@example.test"


def make(name, files, *flags):
    source, bare = TOP / "source", SERVED / f"git/{name}.git"
    for folder in source, bare:
        shutil.rmtree(folder, ignore_errors=True)
    for path, content in files.items():
        write(source / path, content)
    call("git", "init", "--initial-branch=main", *flags, source)
    call("git", "-C", source, "add", ".")
    call("git", "-C", source, *IDENTITY, "commit", "--message=first")
    call("git", "clone", "--bare", source, bare)


def head(name):
    return call("git", "-C", SERVED / f"git/{name}.git", "rev-parse", "main").strip()


def large_file(content):
    """Stores it, and returns the pointer that a repository holds in its place."""
    digest = hashlib.sha256(content).hexdigest()
    write(SERVED / "lfs" / digest, content)
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"


async def batch(request):
    asked = await request.json()
    for item in asked["objects"]:
        link = {"href": f"https://github-cloud.githubusercontent.com/{item['oid']}?signature=signed"}
        item.update(authenticated=True, actions={asked["operation"]: link})
    return web.json_response({"objects": asked["objects"]}, content_type="application/vnd.git-lfs+json")


ROUTES = [web.post("/{owner}/{name}/info/lfs/objects/batch", batch)]
