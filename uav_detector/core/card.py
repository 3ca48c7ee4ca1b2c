"""The model card, which is stored as JSON inside each model file."""

import json
import math
from dataclasses import asdict, dataclass, field, fields
from itertools import pairwise
from typing import Any

from uav_detector.core.errors import ModelError, SettingError
from uav_detector.core.stage_configs import PyramidConfig, RescoringConfig

FORMAT_VERSION = 1
METADATA_KEY = "uav_detector.card"
# Every network halves a frame five times at most, so its sides must be multiples of this.
STRIDE = 32
VERIFIER = "verifier"  # the architecture that rescores boxes
VERIFIER_CROP_SIZE = 96  # the side of its input crops


@dataclass(frozen=True)
class Letterbox:
    """The input size and resizing of an imported network."""

    height: int = 0  # both 0, if it takes any multiples of the stride
    width: int = 0
    stretch: bool = False

    def __post_init__(self) -> None:
        if not all(
            isinstance(side, int) and 0 <= side <= 4096 for side in (self.height, self.width)
        ):
            raise ValueError(
                f"letterbox sides must be in [0, 4096], got {self.height} x {self.width}"
            )


@dataclass(frozen=True)
class RecallCurve:
    """The measured recall of people in one frame, against their size in it."""

    lengths: tuple[float, ...]  # a person's long side in pixels, in rising order
    recalls: tuple[float, ...]
    person_counts: tuple[int, ...]  # behind each recall
    correlation: float  # between the outcomes of two views of one person
    confidence: float  # the threshold that it was measured at
    sets: tuple[str, ...]

    def __post_init__(self) -> None:
        for name in ("lengths", "recalls", "person_counts", "sets"):
            object.__setattr__(self, name, tuple(getattr(self, name)))  # JSON gives lists
        lengths = self.lengths
        if not (lengths and all(a < b < math.inf for a, b in pairwise((0, *lengths)))):
            raise ValueError(f"lengths must be positive and rising, got {lengths}")
        fractions = (*self.recalls, self.correlation, self.confidence)
        if len(self.recalls) != len(lengths) or not all(0 <= value <= 1 for value in fractions):
            raise ValueError(
                "recalls, one for each length, correlation and confidence must be in [0, 1], "
                f"got {fractions}"
            )


_SECTIONS = {
    "recall_curve": RecallCurve,
    "letterbox": Letterbox,
    "pyramid_config": PyramidConfig,
    "rescoring_config": RescoringConfig,
}


@dataclass(frozen=True)
class ModelCard:
    name: str
    architecture: str
    classes: tuple[str, ...]
    channels: int  # 1 for grey, 3 for BGR
    size: int  # the long side that a frame is scaled to
    confidence: float  # the default threshold, chosen on validation data
    parameters: int
    gflops: float  # at 640 x 640
    licence: str
    notice: str = ""  # terms that a user must see; logged on load
    data: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    letterbox: Letterbox | None = None  # only for an imported model
    # The model also needs the files NAME.verifier.*, whose card holds this same token.
    verifier: str | None = None
    # False if one pass covers every object size, so that no coarser pyramid level is run.
    pyramid: bool = True
    pyramid_config: PyramidConfig = field(default_factory=PyramidConfig)
    rescoring_config: RescoringConfig = field(default_factory=RescoringConfig)
    # In metres per pixel. A frame with a known, finer resolution is shrunk toward this value.
    ground_resolution: float | None = None
    recall_curve: RecallCurve | None = None  # from `field --recall-curve store`

    def __post_init__(self) -> None:
        if not self.classes or not all(isinstance(name, str) for name in self.classes):
            raise ValueError(f"classes must be a list of names, got {self.classes}")
        if self.channels not in (1, 3) or self.size < STRIDE or not 0 <= self.confidence <= 1:
            raise ValueError(
                f"channels must be 1 or 3, size at least {STRIDE} and confidence in [0, 1], "
                f"got {self.channels}, {self.size} and {self.confidence}"
            )
        if self.ground_resolution is not None and not 0 < self.ground_resolution < math.inf:
            raise ValueError(f"ground_resolution must be positive, got {self.ground_resolution}")

    def to_json(self, indent: int | None = None) -> str:
        stored = {key: value for key, value in asdict(self).items() if value is not None}
        if not self.pyramid:
            del stored["pyramid_config"]
        if not self.verifier:
            del stored["rescoring_config"]
        return json.dumps(stored, indent=indent)

    @staticmethod
    def from_metadata(metadata: dict[str, str] | None, source: object) -> "ModelCard":
        """Read the card from a model file's metadata. `source` names the file in errors."""
        if not metadata or METADATA_KEY not in metadata:
            raise ModelError(
                f"{source} is not a uav_detector model: it has no model card "
                "(`uav-detector export` makes model files)"
            )
        try:
            stored = json.loads(metadata[METADATA_KEY])
            if stored["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"{source} has model format {stored['format_version']}, and this version "
                    f"reads up to {FORMAT_VERSION}: upgrade uav_detector"
                )
            known = {f.name: stored[f.name] for f in fields(ModelCard) if f.name in stored}
            known |= {key: cls(**known[key]) for key, cls in _SECTIONS.items() if key in known}
            return ModelCard(**{**known, "classes": tuple(stored["classes"])})
        except (ValueError, KeyError, TypeError, RecursionError, SettingError) as error:
            raise ModelError(f"{source} has a damaged model card: {error}") from error
