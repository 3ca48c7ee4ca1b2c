"""The jobs that add flights to an incident, one at a time on a worker thread."""

import asyncio
import logging
import threading
import uuid
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Literal

from uav_detector.core.errors import UavDetectorError, get_first_line
from uav_detector.replay.job import PREPARATION_STAGES, Progress, ReplayConfig, replay_sources
from uav_detector.web.incident_store import IncidentStore

logger = logging.getLogger(__name__)
_CLOSE_POLL_SECONDS = 0.05
JobState = Literal["queued", "running", "finished", "incomplete", "stopped", "failed"]


class Job(ABC):
    is_live = False  # a live job preempts the others, which are resumed after it

    def __init__(self, name: str) -> None:
        self.id, self.name = uuid.uuid4().hex, name
        self.state: JobState = "queued"
        self.messages: list[str] = []
        self.progress = Progress("Starting", 0, None)
        self.is_stop_requested = self.is_preempted = False

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    @abstractmethod
    def add_flights(self, directory: Path) -> bool:
        """Return whether the result is complete."""

    def request_stop(self) -> None:
        self.is_stop_requested = True

    def to_json(self) -> dict[str, Any]:
        stage, completed, total = self.progress
        return {
            "id": self.id,
            "name": self.name,
            "isLive": self.is_live,
            "state": self.state,
            "stage": "Stopping" if self.is_stop_requested or self.is_preempted else stage,
            "fraction": round(completed / total, 3) if total else None,
            "messages": self.messages,
        }


class _EarlyStopError(Exception):
    """A job was stopped before its first frame."""


class ReplayJob(Job):
    def __init__(self, path: Path, config: ReplayConfig) -> None:
        super().__init__(path.name or str(path))
        self.path, self.config, self._has_begun_detection = path, config, False

    def add_flights(self, directory: Path) -> bool:
        self._has_begun_detection = False
        try:
            result = replay_sources([self.path], directory, self.config, self._update_progress)
        except _EarlyStopError:
            return False
        self.messages = list(result.warnings)
        return result.is_complete

    def _update_progress(self, progress: Progress) -> bool:
        self.progress = progress
        self._has_begun_detection |= progress.stage not in PREPARATION_STAGES
        should_stop = self.is_stop_requested or self.is_preempted
        if should_stop and not self._has_begun_detection:
            raise _EarlyStopError  # indexing a large card takes minutes, and ignores the result
        return not should_stop


class JobQueue:
    def __init__(self, store: IncidentStore) -> None:
        self._store = store
        self.jobs: list[Job] = []  # in the order of submission
        self._condition, self._is_closing = threading.Condition(), False
        self._thread = threading.Thread(target=self._run_jobs, daemon=True)
        self._thread.start()

    def submit_job(self, job: Job) -> None:
        with self._condition:
            for other in self.jobs:
                other.is_preempted |= job.is_live and other.state == "running"
            self.jobs = [*self.jobs, job]
            self._condition.notify()

    def stop_job(self, job: Job) -> None:
        with self._condition:
            job.request_stop()
            if job.state == "queued":
                job.state = "stopped"

    def remove_job(self, job: Job) -> None:
        with self._condition:
            self.jobs = [other for other in self.jobs if other is not job or other.is_active]

    async def close(self) -> None:
        """Stop every job, and wait until the running one has written its result."""
        with self._condition:
            for job in self.jobs:
                self.stop_job(job)
            self._is_closing = True
            self._condition.notify()
        while self._thread.is_alive():  # unlike a join, this wait can be cancelled
            await asyncio.sleep(_CLOSE_POLL_SECONDS)

    def _take_job(self) -> Job | None:
        with self._condition:
            while not self._is_closing:
                if queued := [job for job in self.jobs if job.state == "queued"]:
                    job = max(queued, key=lambda job: job.is_live)
                    job.state, job.is_preempted, job.messages = "running", False, []
                    return job
                self._condition.wait()
        return None

    def _run_jobs(self) -> None:
        while job := self._take_job():
            state: JobState
            try:
                with self._store.reserve_for_flight():
                    state = "finished" if job.add_flights(self._store.directory) else "incomplete"
            except Exception as error:  # no job may end the worker
                if not isinstance(error, UavDetectorError | OSError):
                    logger.exception("adding %s failed: %r", job.name, error)
                state, job.messages = "failed", [get_first_line(error)]
            with self._condition:
                if state == "incomplete" and job.is_stop_requested:
                    state = "stopped"
                elif state != "finished" and job.is_preempted and not job.is_stop_requested:
                    state, job.messages = "queued", []
                job.state = state
