"""nginx, with git http-backend and the stand-ins behind it."""

import asyncio
import http.client
import json
import re
import threading

from aiohttp import WSMsgType, web

import testbed
from origins import clouds, github_graphql, models, repositories
from testbed import SERVED, TOP


async def echo(request):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    async for message in socket:
        await (socket.send_str if message.type == WSMsgType.TEXT else socket.send_bytes)(message.data)
    return socket


async def never(_):
    await asyncio.sleep(2 * testbed.DEADLINE)
    raise web.HTTPGatewayTimeout()


def start_stand_ins():
    application = web.Application(client_max_size=1 << 24)
    application.add_routes([web.get("/socket", echo), web.get("/never", never), *models.ROUTES, *repositories.ROUTES])
    application.add_routes(github_graphql.ROUTES)
    application.add_routes(clouds.ROUTES)
    runner = web.AppRunner(application)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.UnixSite(runner, str(TOP / "stand-ins")).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()


def start():
    testbed.write(SERVED / "web/hello.txt", testbed.GREETING)
    start_stand_ins()
    testbed.start_server(str(TOP / "fcgiwrap"), "fcgiwrap", "-s", f"unix:{TOP}/fcgiwrap")
    template = (testbed.HERE / "origins/nginx.conf").read_text()
    settings = re.sub(r"@([A-Z_1]+)@", lambda name: str(getattr(testbed, name[1])), template)
    testbed.start_server((testbed.WEB, 443), "nginx", "-e", "stderr", "-c", testbed.write(TOP / "nginx.conf", settings))


def take_requests():
    """What nginx has logged since the last call. It has one process, so a request of ours marks the end."""
    marker = http.client.HTTPConnection(testbed.WEB)
    marker.request("GET", "/", headers={"Host": "marker"})
    marker.getresponse().read()
    marker.close()
    log = TOP / "requests.log"
    testbed.wait_for("nginx's log", lambda: '"host": "marker"' in log.read_text())
    lines = log.read_text().splitlines()
    log.write_text("")
    return [request for request in map(json.loads, lines) if request["host"] != "marker"]
