"""Lets only the app's own page reach the server.

Other users of the computer and the web sites in the browser can all reach loopback. So every
address starts with a secret token, the Host must be ours (a rebound DNS name is not), and so must
the Origin. A cookie would not do, since browsers send it to every port of a host.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Cache-Control": "no-store",  # frames may show a patient's name
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data: blob:; connect-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL = "This is not the page that sonosweep opened. Use the address that it printed."


class Guard:
    """Serves an app at `address`, and nowhere else."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app, self._host = app, f"127.0.0.1:{port}"
        self._origin = f"http://{self._host}"
        self._token, self._ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self._is_ticket_used = False

    @property
    def address(self) -> str:
        return f"{self._origin}/{self._token}/"

    @property
    def single_use_address(self) -> str:
        """For starting a browser, whose arguments other users can read. It leads to `address`."""
        return f"{self._origin}/{self._ticket}/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        inner = {**scope, "root_path": f"/{self._token}"}
        await self._answerer(scope)(inner, receive, send_with_headers)

    def _answerer(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        # Browsers name the origin of every request that could change something.
        origin = headers.get("origin", self._origin if scope["method"] == "GET" else None)
        if (headers.get("host"), origin) == (self._host, self._origin):
            secret = scope["path"][1:].partition("/")[0].encode()
            if secrets.compare_digest(secret, self._token.encode()):
                return self._app
            if secrets.compare_digest(secret, self._ticket.encode()) and not self._is_ticket_used:
                self._is_ticket_used = True
                return RedirectResponse(self.address)
        return PlainTextResponse(_REFUSAL, 403)
