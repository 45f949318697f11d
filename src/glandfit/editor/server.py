"""The editor's web server, which holds patients' images and so trusts only its own page.

It listens on the loopback address. Every address starts with a secret that is new at each start,
and no part of a request ever names a file.
"""

from __future__ import annotations

import json
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from glandfit.editor.case import Case, OutOfDateError
from glandfit.editor.steps import MalformedError, one_of
from glandfit.editor.worklist import Worklist
from glandfit.errors import InputError
from glandfit.report.page import viewer_script, viewer_style

LOOPBACK = "127.0.0.1"
MOST_BYTES = 2_000_000
"""Of a request. A long freehand line takes a fiftieth of that."""

_SCRIPTS = ("link.js", "tools.js", "panel.js", "editor.js")
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Editor:
    """A running editor. Use it in a `with` block, or call `wait` or `close`.

    Attributes:
        url: The address of its page. Whoever has it, on this computer, can see the images.
        launch_url: An address that leads there once, for a command line that others can read.

    Example:
        >>> editor = glandfit.edit("scan.nii.gz", "corrected", browser=False)
        >>> editor.url.startswith("http://127.0.0.1:")
        True
        >>> editor.close()
    """

    def __init__(self, worklist: Worklist, port: int = 0) -> None:
        try:
            listener = socket.create_server((LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot listen on port {port}: {error}. Choose another.") from error
        # Without this, each small answer waits 40 ms for the acknowledgement of its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        secret, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        root = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        self.url, self.launch_url = f"{root}/{secret}/", f"{root}/{ticket}"
        app = Starlette(
            routes=[Mount(f"/{secret}", routes=_routes(worklist, self._stop))],
            exception_handlers={InputError: _refusal, Exception: _fault},
        )
        config = uvicorn.Config(
            _Guard(app, secret, ticket),
            log_config=None,
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=600,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Return once the user has pressed Quit on the page, or Ctrl+C here."""
        try:
            while self._thread.is_alive():
                self._thread.join(0.5)
        except KeyboardInterrupt:
            self.close()

    def close(self) -> None:
        """Stop, after any save that is under way. Unsaved steps are kept for next time."""
        self._stop()
        self._thread.join()

    def __enter__(self) -> Editor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _stop(self) -> None:
        self._server.should_exit = True


class _Guard:
    """Refuses whatever lacks the secret, or comes by another name or from another site's page."""

    def __init__(self, app: ASGIApp, secret: str, ticket: str) -> None:
        self.app, self.secret, self.tickets = app, secret, [ticket]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self._answerer(scope)(scope, receive, marked)

    def _answerer(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        name, _, port = host.partition(":")
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if (
            name not in (LOOPBACK, "localhost")
            or not (port or "80").isdecimal()
            or headers.get("origin", f"http://{host}") != f"http://{host}"
            or (foreign and headers.get("sec-fetch-dest") != "document")
        ):
            return PlainTextResponse("Only the editor's own page may ask this.", 403)
        given = scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        if secrets.compare_digest(given, self.secret.encode()):
            return self.app
        if self.tickets and secrets.compare_digest(given, self.tickets[0].encode()):
            self.tickets.clear()
            return RedirectResponse(f"/{self.secret}/")
        return PlainTextResponse("Open the address that glandfit edit printed as it started.", 403)


def _routes(worklist: Worklist, stop: Callable[[], None]) -> list[Route]:
    def fixed(text: str, media_type: str) -> Callable[[Request], Response]:
        return lambda _: Response(text, media_type=media_type)

    def of_case(answer: Callable[[Case], Any]) -> Callable[[Request], Response]:
        return lambda request: JSONResponse(answer(worklist.case(request.path_params["case"])))

    def image(request: Request) -> Response:
        backdrops = worklist.case(request.path_params["case"]).backdrops
        about, voxels = backdrops[
            one_of(request.path_params["image"], range(len(backdrops)))
        ].packed()
        headers = {"Glandfit-Image": json.dumps(about)}
        return Response(voxels, headers=headers, media_type="application/octet-stream")

    def report(request: Request) -> Response:
        path = worklist.case(request.path_params["case"]).folder.path / "report.html"
        if path.is_symlink() or not path.is_file():
            raise HTTPException(404)
        # A folder may come from anyone, so its page gets no share in this origin.
        policy = "sandbox allow-scripts allow-modals; default-src data: 'unsafe-inline'"
        headers = {"Content-Security-Policy": policy, "Cross-Origin-Opener-Policy": "unsafe-none"}
        return Response(path.read_bytes(), headers=headers, media_type="text/html")

    def act(request: Request, body: dict[str, Any]) -> object:
        number, action = request.path_params["case"], request.path_params["action"]
        if action == "across":
            view = one_of(body.get("view"), (0, 1))
            return {"point": worklist.case(number).across(view, body.get("point"))}
        return worklist.act(number, action, body.get("revision"), body.get("step"))

    case = "/cases/{case:int}"
    return [
        Route("/", fixed(_static("index.html"), "text/html")),
        Route("/editor.css", fixed(str(viewer_style()) + _static("editor.css"), "text/css")),
        Route(
            "/editor.js",
            fixed(str(viewer_script()) + "".join(map(_static, _SCRIPTS)), "text/javascript"),
        ),
        Route("/quit", _posted(lambda *_: stop()), methods=["POST"]),
        Route("/cases", lambda _: JSONResponse(worklist.listing())),
        Route(case, of_case(Case.opening)),
        Route(f"{case}/state", of_case(Case.state)),
        Route(f"{case}/details", of_case(Case.detailed)),
        Route(
            f"{case}/revision",
            lambda request: JSONResponse(
                {"revision": worklist.revision(request.path_params["case"])}
            ),
        ),
        Route(case + "/images/{image:int}", image),
        Route(f"{case}/report", report),
        Route(case + "/{action}", _posted(act), methods=["POST"]),
    ]


def _posted(
    answer: Callable[[Request, dict[str, Any]], object],
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        size = request.headers.get("content-length", "")
        if not size.isdecimal() or int(size) > MOST_BYTES:
            raise HTTPException(413, "That is too much for one step.")
        try:
            body = dict((await request.json()).items())
        except (ValueError, AttributeError, RecursionError) as error:
            raise MalformedError from error
        return JSONResponse(await run_in_threadpool(answer, request, body))

    return endpoint


def _refusal(_: Request, error: Exception) -> Response:
    text = str(error).encode(errors="replace")
    return PlainTextResponse(text, 409 if isinstance(error, OutOfDateError) else 400)


def _fault(_: Request, error: Exception) -> Response:
    cause = f"A fault in glandfit stopped that ({type(error).__name__}: {error})."
    return PlainTextResponse(f"{cause} Your earlier steps are kept. Please report it.", 500)


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text("utf-8")
