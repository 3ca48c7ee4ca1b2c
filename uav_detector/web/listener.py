"""One listening socket, which applies an `AccessPolicy` to every request."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from uav_detector.core.errors import SettingError, UavDetectorError
from uav_detector.core.text import sanitize_text
from uav_detector.web.access import AccessPolicy

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_SHUTDOWN_TIMEOUT_SECONDS = 0.1
_COOKIE_MAX_AGE_SECONDS = 30 * 24 * 3600
_MAX_REQUEST_BYTES = 32 << 20
_MAX_INLINE_COMPRESSION_BYTES = 1 << 16  # a larger body would stall the loop, and with it alerts
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data: blob:; connect-src 'self'; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Listener:
    def __init__(self, policy: AccessPolicy, routes: Iterable[web.AbstractRouteDef]) -> None:
        self.policy, self.port = policy, 0
        application = web.Application(
            middlewares=[self._check_access, _convert_errors], client_max_size=_MAX_REQUEST_BYTES
        )
        application.add_routes([*routes, web.get("/favicon.ico", _get_no_content)])
        application.on_response_prepare.append(_add_security_headers)
        # There is no access log, because a URL may contain the token.
        self._runner = web.AppRunner(
            application, access_log=None, shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS
        )

    @property
    def urls(self) -> list[str]:
        return self.policy.list_urls(self.port)

    async def start(self, port: int) -> None:
        """With `port` 0, the operating system chooses one."""
        if not 0 <= port <= 65535:
            raise SettingError(f"port must be in [0, 65535], got {port}")
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self.policy.host, port).start()
        except (OSError, UnicodeError) as error:
            await self.stop()
            code = getattr(error, "errno", None) or 0
            raise SettingError(
                f"the console cannot listen on host {self.policy.host}, port {port}: "
                f"{os.strerror(code) if code > 0 else error}"
            ) from error
        self.port = self._runner.addresses[0][1]

    async def stop(self) -> None:
        """Close the socket and every open connection."""
        await self._runner.cleanup()

    @web.middleware
    async def _check_access(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if not self.policy.allows_host(host):
            raise web.HTTPForbidden(text=f"Host {host!a} is not allowed: use the IP address.")
        if (origin := request.headers.get("Origin")) not in (None, f"http://{host}"):
            raise web.HTTPForbidden(text=f"Origin {origin!a} is not allowed.")
        cookie_name = f"uav_detector_{self.port}"  # a browser shares cookies between ports
        token = request.query.get("token")
        if not self.policy.allows_token(token or request.cookies.get(cookie_name, "")):
            raise web.HTTPUnauthorized(
                text="The token is missing or out of date. Scan the console's QR code, or open "
                "its whole address, which ends with ?token=..."
            )
        if token and request.path == "/":  # keep the token out of the address bar
            redirect = web.Response(status=303, headers={"Location": "/"})
            redirect.set_cookie(
                cookie_name,
                self.policy.token,
                max_age=_COOKIE_MAX_AGE_SECONDS,
                httponly=True,
                samesite="Lax",
            )
            return redirect
        return await handler(request)


def create_text_response(text: str, content_type: str = "text/html") -> web.Response:
    response = web.Response(
        body=text.encode("utf-8", "replace"),
        content_type=content_type,
        charset="utf-8",
        zlib_executor_size=_MAX_INLINE_COMPRESSION_BYTES,
    )
    response.enable_compression()
    return response


def create_json_response(content: object) -> web.Response:
    return create_text_response(json.dumps(content), "application/json")


def create_text_route(path: str, text: str, content_type: str = "text/html") -> web.RouteDef:
    async def get_text(_: web.Request) -> web.Response:
        return create_text_response(text, content_type)

    return web.get(path, get_text)


def create_asset_route(name: str) -> web.RouteDef:
    """Serve one script or stylesheet of the package. No request names a file path."""
    content_type = "text/css" if name.endswith(".css") else "text/javascript"
    return create_text_route(
        f"/{name}", (TEMPLATE_DIRECTORY / name).read_text("utf-8"), content_type
    )


@web.middleware
async def _convert_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (UavDetectorError, OSError) as error:
        raise web.HTTPBadRequest(text=sanitize_text(error)) from error


async def _add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


async def _get_no_content(_: web.Request) -> web.Response:
    return web.Response(status=204)
