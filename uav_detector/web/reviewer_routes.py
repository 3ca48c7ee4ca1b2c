"""The routes of every user of `serve`: pages, decisions, photos and downloads."""

import asyncio
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from uav_detector.core.errors import SettingError
from uav_detector.report.coordinates import format_coordinates
from uav_detector.report.rendering import format_time, read_script
from uav_detector.web.console import Console
from uav_detector.web.directories import list_cards
from uav_detector.web.listener import (
    create_asset_route,
    create_json_response,
    create_text_response,
    create_text_route,
)
from uav_detector.web.live_page import list_live_routes
from uav_detector.web.pages import LINKS, render_console_page
from uav_detector.web.photos import PhotoKey, PhotoLibrary
from uav_detector.web.request_values import get_number, get_text, read_json_object
from uav_detector.web.workspace import Workspace

_SCRIPTS = ("common", "chooser", "start", "flights", "review", "photos")


class ReviewerRoutes:
    def __init__(self, console: Console, is_operator: bool) -> None:
        self._console, self._is_operator = console, is_operator

    def list_routes(self) -> list[web.RouteDef]:
        console = self._console
        return [
            web.get("/", self._get_flights_page),
            web.get("/review", self._get_review_page),
            web.get("/photos", self._get_photos_page),
            web.get("/original", self._get_original),
            web.get("/files/{name}", self._get_download),
            web.get("/api/state", self._get_state),
            web.get("/api/review", self._get_review),
            web.post("/api/review", self._post_review),
            web.get("/api/photos", self._get_photos),
            web.get("/api/position", self._get_position),
            web.post("/api/marks", self._post_mark),
            *list_live_routes(lambda: console.require_workspace().feed, "/live", "Live", LINKS),
            create_text_route("/report.js", read_script(), "text/javascript"),
            create_asset_route("console.css"),
            *(create_asset_route(f"console_{name}.js") for name in _SCRIPTS),
        ]

    def _get_page_workspace(self) -> Workspace:
        if self._console.workspace is None:
            raise web.HTTPSeeOther("/")
        return self._console.workspace

    def _render_page(self, template: str, path: str) -> web.Response:
        store = self._get_page_workspace().store
        incident = store.get_incident()
        values = {"name": incident.name, "incident_id": incident.id, "is_operator": False}
        if self._is_operator:
            values |= {"is_operator": True, "directory": str(store.directory)}
        return create_text_response(render_console_page(template, path, **values))

    async def _get_flights_page(self, _: web.Request) -> web.Response:
        if self._console.workspace is None:
            page = render_console_page("console_start.html", "/", is_operator=self._is_operator)
            return create_text_response(page)
        return self._render_page("console_flights.html", "/")

    async def _get_photos_page(self, _: web.Request) -> web.Response:
        return self._render_page("console_photos.html", "/photos")

    async def _get_review_page(self, _: web.Request) -> web.Response:
        workspace = self._get_page_workspace()
        return create_text_response(await asyncio.to_thread(workspace.get_review_page))

    async def _get_state(self, _: web.Request) -> web.Response:
        console = self._console
        state = await asyncio.to_thread(console.require_workspace().get_state)
        if self._is_operator:
            state["cards"] = list(map(str, await asyncio.to_thread(list_cards)))
            state["shareUrls"] = console.shared_listener.urls if console.shared_listener else []
        return create_json_response(state)

    async def _get_review(self, request: web.Request) -> web.Response:
        store, after = self._console.require_workspace().store, get_text(request.query, "after")
        return create_json_response(await asyncio.to_thread(store.read_review, after))

    async def _post_review(self, request: web.Request) -> web.Response:
        store = self._console.require_workspace().store
        await asyncio.to_thread(store.merge_review, await read_json_object(request))
        return create_json_response({})

    async def _get_download(self, request: web.Request) -> web.Response:
        store, name = self._console.require_workspace().store, request.match_info["name"]
        if name not in store.list_downloads():
            raise web.HTTPNotFound(text=f"The incident has no file {name!a} to download.")
        return web.Response(
            body=await asyncio.to_thread(store.read_download, name),
            headers={"Content-Disposition": f'attachment; filename="{name}"'},
        )

    async def _get_photos(self, _: web.Request) -> web.Response:
        workspace = self._console.require_workspace()
        return create_json_response(await asyncio.to_thread(_list_photos, workspace))

    async def _find_photo(self, values: Mapping[str, Any]) -> tuple[PhotoLibrary, PhotoKey]:
        workspace = self._console.require_workspace()
        if get_text(values, "incident") != workspace.store.get_incident().id:
            raise SettingError("another incident is now open: reload the page")
        flight, page = (int(get_number(values, name)) for name in ("flight", "page"))
        key = PhotoKey(flight, get_text(values, "source").replace("\\", "/"), page)
        library = await asyncio.to_thread(workspace.get_library)
        if key not in library.photos:
            raise web.HTTPNotFound(text=f"Flight {flight} has no photo {key.source!a}.")
        return library, key

    async def _get_original(self, request: web.Request) -> web.Response:
        library, key = await self._find_photo(request.query)
        content, content_type = await asyncio.to_thread(library.read_original, key)
        headers = {"Cache-Control": "private, max-age=600"}
        return web.Response(body=content, content_type=content_type, headers=headers)

    async def _get_position(self, request: web.Request) -> web.Response:
        library, key = await self._find_photo(request.query)
        x, y = (get_number(request.query, name) for name in "xy")
        ground = await asyncio.to_thread(library.locate_pixel, key, x, y)
        if ground is None or ground.latitude is None or ground.longitude is None:
            return create_json_response({})
        coordinates = format_coordinates(ground.latitude, ground.longitude)
        return create_json_response({"coordinates": coordinates, "radius": ground.error_radius})

    async def _post_mark(self, request: web.Request) -> web.Response:
        store, values = self._console.require_workspace().store, await read_json_object(request)
        library, key = await self._find_photo(values)
        x, y = (get_number(values, name) for name in "xy")
        reviewer, note = (get_text(values, name) for name in ("reviewer", "note"))
        sighting = await asyncio.to_thread(library.build_mark, key, x, y)
        sighting_id = await asyncio.to_thread(store.add_mark, sighting, reviewer, note)
        return create_json_response({"id": sighting_id, "box": sighting.box})


def _list_photos(workspace: Workspace) -> list[dict[str, Any]]:
    marks: dict[tuple[int, str], list[list[float]]] = {}
    for sighting in workspace.store.list_marks():
        marks.setdefault((sighting.flight, sighting.source), []).append(sighting.box)
    return [
        key._asdict()
        | {"width": photo.width, "height": photo.height, "time": format_time(photo.time)}
        | {"boxes": photo.boxes, "marks": marks.get(key[:2], [])}
        for key, photo in workspace.get_library().photos.items()
    ]
