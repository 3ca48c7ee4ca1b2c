"""The open incident, with its jobs and its live feed."""

import asyncio
import logging
from pathlib import Path
from typing import Any

from uav_detector.core.errors import get_first_line
from uav_detector.web.incident_store import IncidentStore, VersionedCache
from uav_detector.web.jobs import JobQueue
from uav_detector.web.live_feed import STATUS_INTERVAL_SECONDS, LiveFeed
from uav_detector.web.live_job import LiveJob
from uav_detector.web.pages import render_review_page
from uav_detector.web.photos import PhotoLibrary

logger = logging.getLogger(__name__)
_RETRY_SECONDS = 15.0
_IDLE_HEALTH = {"camera": (1, "live video is off: start it on the Flights page")}


class Workspace:
    def __init__(self, directory: Path) -> None:
        """Call it on the event loop."""
        self.store = store = IncidentStore(directory)
        self.queue, self.feed = JobQueue(store), LiveFeed(asyncio.get_running_loop())
        self._library = VersionedCache(lambda: PhotoLibrary(store.get_incident()))
        self._review_page = VersionedCache(lambda: render_review_page(store))
        self._write_problem = ""
        self._tasks = [
            asyncio.create_task(coroutine)
            for coroutine in (self._publish_health(), self._write_deferred())
        ]

    @property
    def live_job(self) -> LiveJob | None:
        """The latest, which may have ended."""
        return next((job for job in self.queue.jobs[::-1] if isinstance(job, LiveJob)), None)

    def get_library(self) -> PhotoLibrary:
        return self._library.get_value(self.store.flights_version)

    def get_review_page(self) -> str:
        """The page's script fetches the decisions that are newer than the cached page."""
        return self._review_page.get_value(self.store.content_version)

    def get_state(self) -> dict[str, Any]:
        store, incident = self.store, self.store.get_incident()
        return {
            "incidentId": incident.id,
            "contentVersion": store.content_version,
            "flightsVersion": store.flights_version,
            "reviewVersion": store.review_version,
            "flights": [
                {
                    "number": flight.number,
                    "name": flight.name,
                    "isComplete": flight.is_complete,
                    "frameCount": flight.summary.get("frames", 0),
                }
                for flight in incident.flights
            ],
            "jobs": [job.to_json() for job in self.queue.jobs],
            "pendingMarkCount": len(store.marks.list_paths()),
            "downloads": store.list_downloads(),
            "problem": self._write_problem,
        }

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.queue.close()
        await asyncio.to_thread(self.store.write_deferred, 0)

    async def _publish_health(self) -> None:
        while True:
            self.feed.health = job.get_health() if (job := self.live_job) else _IDLE_HEALTH
            self.feed.update_status()
            await asyncio.sleep(STATUS_INTERVAL_SECONDS)

    async def _write_deferred(self) -> None:
        while True:
            problem = ""
            try:
                await asyncio.to_thread(self.store.write_deferred)
            except Exception as error:  # such as a full disk: show it, and try again
                problem = f"The incident's files are out of date: {get_first_line(error)}"
                if problem != self._write_problem:
                    logger.warning(problem)
            self._write_problem = problem
            await asyncio.sleep(_RETRY_SECONDS if problem else STATUS_INTERVAL_SECONDS)
