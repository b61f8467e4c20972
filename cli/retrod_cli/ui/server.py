"""List the page's routes, and serve them on loopback."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from retrod_cli.app import App
from retrod_cli.ui import actions, pages
from retrod_cli.ui.auth import LOOPBACK, Auth, Keys
from retrod_cli.ui.rendering import TEMPLATES
from retrod_cli.ui.request import PageRequest, Site
from retrod_common.errors import RetrodError, message_of
from retrod_daemon import calls, client
from retrod_daemon.api import Caller, own_hub
from retrod_daemon.home import Home

Endpoint = Callable[[PageRequest], Response]

_READING: dict[str, Endpoint] = {
    "/": pages.first,
    "/frame": pages.frame,
    "/review": pages.review,
    "/lessons": pages.lessons,
    "/lesson": pages.lesson,
    "/prompt": pages.prompt,
    "/activity": pages.activity,
    "/trends": pages.trends,
}
_POSTING: dict[str, Endpoint] = {
    "/prompt": pages.prompt,
    "/approve": actions.approve,
    "/reject": actions.reject,
    "/edit": actions.edit,
    "/pin": actions.pin,
    "/share": actions.share,
    "/forget": actions.forget,
    "/restore": actions.restore,
    "/undo": actions.undo,
    "/retry": actions.retry,
    "/start": actions.start,
}


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise RetrodError(f"Port {port}: {error.strerror}. Choose another with --port.") from None
    # Or a page's body would wait 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def warm_up(home: Home, folders: list[str]) -> None:
    for folder in folders:
        with suppress(RetrodError, OSError):  # Its own page will say what is wrong.
            client.call(home, calls.page_warm_up(Caller(folder, own_hub())), patience=None)


def serve(app: App, listener: socket.socket, keys: Keys) -> None:
    """Serve the page until interrupted."""
    site = Site(app.home, app.folder, keys.prefix)
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)  # Compiled now rather than in the first request.
    routes = [
        *(_route(site, "GET", path, view) for path, view in _READING.items()),
        *(_route(site, "POST", path, view) for path, view in _POSTING.items()),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        _route(site, "GET", "/{other:path}", pages.missing),
    ]
    config = uvicorn.Config(
        Auth(Starlette(routes=routes), keys),
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,  # It would have the token in it.
        log_level="error",
        timeout_graceful_shutdown=3,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _route(site: Site, method: str, path: str, view: Endpoint) -> Route:
    def answer(page_request: PageRequest) -> Response:
        try:
            return view(page_request)
        except (RetrodError, OSError) as error:
            if method == "POST" and page_request["id"]:
                with suppress(RetrodError, OSError):
                    return actions.refused(page_request, message_of(error))
            return page_request.failure(message_of(error))

    async def endpoint(request: Request) -> Response:
        form = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
        given = {name: value.replace("\r\n", "\n") for name, value in form}
        is_refresh = "x-refresh" in request.headers
        page_request = PageRequest(site, {**request.query_params, **given}, is_refresh)
        return await run_in_threadpool(answer, page_request)

    return Route(path, endpoint, methods=[method])
