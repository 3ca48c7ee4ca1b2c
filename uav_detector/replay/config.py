"""The configuration of a replay."""

from dataclasses import dataclass, field
from datetime import datetime

from uav_detector.candidates.settings import CandidateSettings
from uav_detector.core.errors import SettingError
from uav_detector.geo.settings import GeoSettings
from uav_detector.replay.model_selection import ModelSelector
from uav_detector.sources.media.recording import MediaSettings

_GENERAL_OPTIONS = ("video", "append", "overwrite", "since")  # the others need a bag


@dataclass(frozen=True)
class ReplayOptions:
    topic: str | None = None
    """The image topic; needed unless there is one, or one thermal and one visible."""
    truth: str | None = None
    """Ground truth: a Detection2DArray topic or a COCO file. A topic named ...truth is found."""
    recorded: str | None = None
    """A Detection2DArray topic recorded in flight, to score as well."""
    compare: str | None = None
    """A second model to run on the same frames."""
    video: bool = False
    """Write annotated.mp4, or for a card a directory of annotated photos and videos."""
    overlay: bool = False
    """Put the annotated frames in the output bag."""
    pose_topic: str | None = None
    """The vehicle's pose; needed only if the bag has several."""
    fix_topic: str | None = None
    """The satellite fix; needed only if the bag has several."""
    camera_info_topic: str | None = None
    """CameraInfo; needed only if none lies beside the image topic."""
    range_topic: str | None = None
    """A downward sensor_msgs/Range; found by itself if its name says so."""
    overwrite: bool = False
    """Replace an earlier result in --out."""
    append: bool = False
    """Add to the result in --out, keeping its ids and its review. Known files are skipped."""
    since: str | None = None
    """Skip older photos and videos: a date or time on this computer's clock, as in 2026-05-23."""

    @property
    def bag_options(self) -> list[str]:
        """The names of the options that are set and apply only to bags."""
        return [
            name for name, value in vars(self).items() if value and name not in _GENERAL_OPTIONS
        ]


def parse_since(text: str) -> float:
    """Parse ISO 8601. Without an offset, it is in this computer's time zone."""
    try:
        return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError, OSError):
        raise SettingError(
            f"--since must be a date or time such as 2026-05-23 or 2026-05-23T14:00, got '{text}'"
        ) from None


@dataclass(frozen=True)
class ReplayConfig:
    models: ModelSelector
    options: ReplayOptions = field(default_factory=ReplayOptions)
    geo: GeoSettings = field(default_factory=GeoSettings)
    media: MediaSettings = field(default_factory=MediaSettings)
    candidates: CandidateSettings = field(default_factory=CandidateSettings)
