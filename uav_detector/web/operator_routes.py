"""The routes that only the loopback socket of `serve` has: directories, jobs and sharing."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast, get_args

from aiohttp import web

from uav_detector.core.errors import SettingError
from uav_detector.core.modality import Modality
from uav_detector.core.options import convert_option_values
from uav_detector.replay.incident import contains_incident
from uav_detector.replay.job import ReplayConfig
from uav_detector.web.access import build_qr_data_uri
from uav_detector.web.console import Console
from uav_detector.web.directories import describe_directory, parse_typed_path
from uav_detector.web.jobs import Job, ReplayJob
from uav_detector.web.listener import create_json_response
from uav_detector.web.live_job import LiveJob
from uav_detector.web.request_values import get_text, read_json_object
from uav_detector.web.reviewer_routes import ReviewerRoutes

# The settings that the page offers, by their field in `ReplayConfig`.
_PAGE_OPTIONS = {"candidates": "target_colour", "geo": "camera_pitch", "media": "height"}
_INCIDENT_NAME_PATTERN = re.compile(r"\w([\w ,.()'-]{0,78}[\w)])?")


def list_console_routes(console: Console, is_operator: bool) -> list[web.RouteDef]:
    routes = ReviewerRoutes(console, is_operator).list_routes()
    return routes + (_OperatorRoutes(console).list_routes() if is_operator else [])


class _OperatorRoutes:
    def __init__(self, console: Console) -> None:
        self._console = console

    def list_routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/directory", self._list_directory),
            web.get("/api/incidents", self._get_incidents),
            web.post("/api/incidents/create", self._create_incident),
            web.post("/api/incidents/open", self._open_incident),
            web.post("/api/incidents/close", self._close_incident),
            web.post("/api/jobs/replay", self._start_replay),
            web.post("/api/jobs/live", self._start_live),
            web.post("/api/jobs/{id}/stop", self._stop_job),
            web.post("/api/jobs/{id}/resume", self._resume_job),
            web.post("/api/jobs/{id}/dismiss", self._dismiss_job),
            web.get("/api/sharing", self._get_sharing),
            web.post("/api/sharing/start", self._start_sharing),
            web.post("/api/sharing/stop", self._stop_sharing),
        ]

    async def _list_directory(self, request: web.Request) -> web.Response:
        """A POST, because a browser omits `Origin` from a GET that another site triggers."""
        path = parse_typed_path(get_text(await read_json_object(request), "path") or "~")
        return create_json_response(await asyncio.to_thread(describe_directory, path))

    async def _get_incidents(self, _: web.Request) -> web.Response:
        parent = self._console.config.incidents_directory
        paths = [path for path in parent.glob("*") if path.is_dir() and contains_incident(path)]
        paths.sort(key=lambda path: path.stat().st_mtime, reverse=True)
        incidents = [{"name": path.name, "path": str(path)} for path in paths]
        return create_json_response({"directory": str(parent), "incidents": incidents})

    async def _create_incident(self, request: web.Request) -> web.Response:
        name = get_text(await read_json_object(request), "name").strip()
        if not _INCIDENT_NAME_PATTERN.fullmatch(name):
            raise SettingError(
                "name must have 1 to 80 letters, digits, spaces or hyphens, and end with a letter "
                f"or a digit, got '{name[:90]}'"
            )
        directory = self._console.config.incidents_directory / name
        if directory.exists():
            raise SettingError(f"incident '{name}' exists: open it, or choose another name")
        self._console.open_incident(directory)
        return create_json_response({})

    async def _open_incident(self, request: web.Request) -> web.Response:
        directory = parse_typed_path(get_text(await read_json_object(request), "path"))
        if not contains_incident(directory):
            raise SettingError(f"{directory} contains no incident")
        self._console.open_incident(directory)
        return create_json_response({})

    async def _close_incident(self, _: web.Request) -> web.Response:
        if any(job.is_active for job in self._console.require_workspace().queue.jobs):
            raise SettingError("a flight is being added: stop it before closing the incident")
        await self._console.close_incident()
        return create_json_response({})

    async def _start_replay(self, request: web.Request) -> web.Response:
        values = await read_json_object(request)
        path = parse_typed_path(text := get_text(values, "path"))
        if not (text.strip() and path.exists()):
            raise SettingError(f"path must be an existing file or directory, got '{text}'")
        if Path.home().resolve().is_relative_to(path.resolve()):  # reviewers would see every photo
            raise SettingError(
                f"{path} contains all of your personal files: open the flight's own folder first"
            )
        return self._submit_job(ReplayJob(path.resolve(), self._create_config(values)))

    async def _start_live(self, request: web.Request) -> web.Response:
        values, workspace = await read_json_object(request), self._console.require_workspace()
        if workspace.live_job and workspace.live_job.is_active:
            raise SettingError("live video is already running: stop it first")
        if (modality := get_text(values, "modality")) not in ("", *get_args(Modality)):
            raise SettingError(f"modality must be infrared, visible or empty, got '{modality}'")
        url, config = get_text(values, "url").strip(), self._create_config(values)
        job = LiveJob(url, cast(Modality | None, modality or None), config, workspace.feed)
        return self._submit_job(job)

    async def _stop_job(self, request: web.Request) -> web.Response:
        self._console.require_workspace().queue.stop_job(self._find_job(request))
        return create_json_response({})

    async def _resume_job(self, request: web.Request) -> web.Response:
        if (job := self._find_job(request)).is_active or not isinstance(job, ReplayJob):
            raise SettingError(f"only an ended card or bag can be resumed, got '{job.name}'")
        self._console.require_workspace().queue.remove_job(job)
        return self._submit_job(ReplayJob(job.path, job.config))

    async def _dismiss_job(self, request: web.Request) -> web.Response:
        self._console.require_workspace().queue.remove_job(self._find_job(request))
        return create_json_response({})

    async def _get_sharing(self, _: web.Request) -> web.Response:
        urls = listener.urls if (listener := self._console.shared_listener) else []
        return create_json_response([{"url": url, "qr": build_qr_data_uri(url)} for url in urls])

    async def _start_sharing(self, request: web.Request) -> web.Response:
        await self._console.start_sharing()
        return await self._get_sharing(request)

    async def _stop_sharing(self, request: web.Request) -> web.Response:
        await self._console.stop_sharing()
        return await self._get_sharing(request)

    def _create_config(self, values: Mapping[str, Any]) -> ReplayConfig:
        config = self._console.config.create_replay_config()
        for group, name in _PAGE_OPTIONS.items():
            if text := get_text(values, name).strip():
                settings = getattr(config, group)
                changes = convert_option_values(type(settings), {name: text})
                config = replace(config, **{group: replace(settings, **changes)})
        return config

    def _submit_job(self, job: Job) -> web.Response:
        self._console.require_workspace().queue.submit_job(job)
        return create_json_response({"id": job.id})

    def _find_job(self, request: web.Request) -> Job:
        for job in self._console.require_workspace().queue.jobs:
            if job.id == request.match_info["id"]:
                return job
        raise web.HTTPNotFound(text="The job no longer exists.")
