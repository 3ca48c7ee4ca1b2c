"""The state of `serve`: the open incident, and the local and the shared socket."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from uav_detector.core.errors import SettingError
from uav_detector.replay.job import ReplayConfig
from uav_detector.web.access import ALL_INTERFACES, AccessPolicy, create_token
from uav_detector.web.listener import Listener
from uav_detector.web.workspace import Workspace


@dataclass(frozen=True)
class ConsoleConfig:
    create_replay_config: Callable[[], ReplayConfig]  # one for each job, so that models are freed
    incidents_directory: Path  # the parent of new incidents
    port: int = 0
    share_host: str = ALL_INTERFACES


class Console:
    """The loopback socket serves the operator. The shared one, on the next port, needs a token and
    has no route that lists directories or starts a job."""

    def __init__(
        self, config: ConsoleConfig, list_routes: Callable[["Console", bool], list[web.RouteDef]]
    ) -> None:
        """`list_routes` receives whether the routes are the operator's."""
        self.config, self._list_routes = config, list_routes
        self.workspace: Workspace | None = None
        self.local_listener = Listener(AccessPolicy(), list_routes(self, True))
        self.shared_listener: Listener | None = None
        self._lock = asyncio.Lock()

    def require_workspace(self) -> Workspace:
        if self.workspace is None:
            raise SettingError("no incident is open")
        return self.workspace

    def open_incident(self, directory: Path) -> Workspace:
        if self.workspace:
            raise SettingError(f"incident {self.workspace.store.directory} is already open")
        self.workspace = Workspace(directory.resolve())
        return self.workspace

    async def close_incident(self) -> None:
        """Sharing ends too, so that a token never opens another incident."""
        await self.stop_sharing()
        workspace, self.workspace = self.workspace, None
        if workspace:
            await workspace.close()

    async def start_sharing(self) -> Listener:
        async with self._lock:
            if self.shared_listener is None:
                policy = AccessPolicy(self.config.share_host, create_token())
                listener = Listener(policy, self._list_routes(self, False))
                await listener.start(self.config.port and self.config.port + 1)
                self.shared_listener = listener
            return self.shared_listener

    async def stop_sharing(self) -> None:
        async with self._lock:
            listener, self.shared_listener = self.shared_listener, None
            if listener:
                await listener.stop()

    async def close(self) -> None:
        await self.local_listener.stop()
        await self.close_incident()
