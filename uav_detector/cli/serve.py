"""`uav-detector serve`"""

import asyncio
import threading
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_documents_path
from tyro.conf import Positional

from uav_detector.candidates.settings import CandidateSettings
from uav_detector.cli.terminal import defer_sigint, print_lines
from uav_detector.core.errors import SettingError
from uav_detector.core.modality import Modality
from uav_detector.core.urls import check_stream
from uav_detector.geo.settings import GeoSettings
from uav_detector.inference.settings import AUTO_MODEL_SETTINGS, DetectorSettings
from uav_detector.replay.job import ReplayConfig, ReplayOptions
from uav_detector.replay.model_selection import ModalityModels, ModelSelector
from uav_detector.sources.media.recording import MediaSettings
from uav_detector.web.access import ALL_INTERFACES, format_qr_code
from uav_detector.web.console import Console, ConsoleConfig
from uav_detector.web.live_job import LiveJob
from uav_detector.web.operator_routes import list_console_routes

_SIGNAL_POLL_SECONDS = 0.2
_REQUEST_THREAD_COUNT = 64  # requests that wait for one slow page must not block a decision


@dataclass(frozen=True)
class ServeOptions:
    port: int = 8640
    """The port on 127.0.0.1; sharing uses the next one. 0 chooses free ports."""
    share: bool = False
    """Also listen on the network, with a token, and print its QR code."""
    share_host: str = ALL_INTERFACES
    """The address on which sharing listens."""
    live: str | None = None
    """Start live video: rtsp://CAMERA, udp://0.0.0.0:PORT, or rtmp://0.0.0.0 for a DJI app."""
    live_camera: Modality | None = None
    """The camera type of --live; detected from the images by default."""
    no_browser: bool = False
    """Do not open the page in a browser."""


def run(
    options: ServeOptions,
    card: MediaSettings,
    geo: GeoSettings,
    candidates: CandidateSettings,
    models: ModalityModels,
    incident: Positional[Path | None] = None,
    detector: DetectorSettings = AUTO_MODEL_SETTINGS,
) -> None:
    """Open the console in a browser: add flights, review them, and watch live video.

    Args:
        incident: A new or existing result directory. Without it, the page offers a choice.
    """

    def create_replay_config() -> ReplayConfig:
        selector = ModelSelector(detector, models)
        return ReplayConfig(
            selector, ReplayOptions(append=True), geo=geo, media=card, candidates=candidates
        )

    create_replay_config()  # an invalid model name fails here
    if options.live is not None:
        check_stream(options.live)
        if incident is None:
            raise SettingError("--live needs an incident directory, which keeps its sightings")
    incidents_directory = user_documents_path() / "uav_detector"
    config = ConsoleConfig(
        create_replay_config, incidents_directory, options.port, options.share_host
    )
    with defer_sigint() as signals:
        asyncio.run(_serve_console(config, incident, options, signals))


async def _serve_console(
    config: ConsoleConfig, incident: Path | None, options: ServeOptions, signals: list[int]
) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_REQUEST_THREAD_COUNT))
    console = Console(config, list_console_routes)
    await console.local_listener.start(config.port)
    try:
        (url,) = console.local_listener.urls
        shared_urls = (await console.start_sharing()).urls if options.share else []
        workspace = console.open_incident(incident) if incident else None
        if workspace and options.live:
            replay_config = config.create_replay_config()
            job = LiveJob(options.live, options.live_camera, replay_config, workspace.feed)
            workspace.queue.submit_job(job)
            url += "live"
        for shared_url in shared_urls:
            print(f"{format_qr_code(shared_url)}shared: {shared_url}")
        print(f"console: {url}\nPress Ctrl-C to stop.", flush=True)
        if not options.no_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        while not signals:
            await asyncio.sleep(_SIGNAL_POLL_SECONDS)
        print_lines("Saving the incident...")
    finally:
        await console.close()
