"""The routes of the live page."""

from collections.abc import Callable, Mapping

from aiohttp import web
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from uav_detector.web.listener import TEMPLATE_DIRECTORY, create_asset_route, create_text_route
from uav_detector.web.live_connection import serve_connection
from uav_detector.web.live_feed import LiveFeed


def list_live_routes(
    get_feed: Callable[[], LiveFeed], path: str, title: str, links: Mapping[str, str] | None = None
) -> list[web.RouteDef]:
    """`links` maps the paths of other pages to their labels."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("live.html").render(title=title, links=links or {})

    async def open_socket(request: web.Request) -> web.WebSocketResponse:
        return await serve_connection(get_feed(), request)

    return [
        create_text_route(path, page),
        web.get("/live/socket", open_socket),
        *map(create_asset_route, ("live.css", "live.js", "live_map.js")),
    ]
