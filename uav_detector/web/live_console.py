"""The node's console: a sink that serves the live page from its own thread."""

import asyncio
import threading
from collections.abc import Iterable
from concurrent.futures import Future

from uav_detector.pipeline import FrameResult
from uav_detector.sightings.sighting import Sighting, SightingEvents
from uav_detector.sinks.base import Sink
from uav_detector.web.access import LOOPBACK_HOST, AccessPolicy, create_token, is_loopback
from uav_detector.web.live_feed import Health, LiveFeed

_CLOSE_TIMEOUT_SECONDS = 1.0


class LiveConsole(Sink):
    def __init__(
        self,
        port: int,
        host: str = LOOPBACK_HOST,
        token: str = "",
        title: str = "uav_detector",
        earlier: Iterable[Sighting] = (),
    ) -> None:
        """Bind the socket, or raise `SettingError`. A `host` other than loopback requires a token,
        and one is generated if `token` is empty. `earlier` sightings raise no alert."""
        self.token = token or ("" if is_loopback(host) else create_token())
        self._policy = AccessPolicy(host, self.token)
        self._close_request: Future[None] = Future()
        started: Future[tuple[LiveFeed, int]] = Future()
        coroutine = self._serve_page(port, title, list(earlier), started)
        self._thread = threading.Thread(target=asyncio.run, args=(coroutine,), daemon=True)
        self._thread.start()
        self._feed, self.port = started.result()

    @property
    def urls(self) -> list[str]:
        """One for each address on which it listens, with the token."""
        return self._policy.list_urls(self.port)

    def on_frame(self, result: FrameResult) -> None:
        self._feed.on_frame(result)

    def on_sightings(self, events: SightingEvents) -> None:
        self._feed.on_sightings(events)

    def set_health(self, health: Health) -> None:
        self._feed.health = {name: (int(level), text) for name, (level, text) in health.items()}

    def close(self) -> None:
        if not self._close_request.done():
            self._close_request.set_result(None)
        self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    async def _serve_page(
        self, port: int, title: str, earlier: list[Sighting], started: Future[tuple[LiveFeed, int]]
    ) -> None:
        try:
            # Imported here, so that a node without a console does not import aiohttp.
            from uav_detector.web.listener import Listener
            from uav_detector.web.live_page import list_live_routes

            feed = LiveFeed(asyncio.get_running_loop(), earlier)
            listener = Listener(self._policy, list_live_routes(lambda: feed, "/", title))
            await listener.start(port)
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result((feed, listener.port))
        status_task = asyncio.create_task(feed.publish_status())
        await asyncio.wrap_future(self._close_request)
        status_task.cancel()
        await listener.stop()
