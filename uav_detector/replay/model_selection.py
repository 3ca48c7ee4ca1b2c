"""Chooses and loads the model for each camera stream."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from uav_detector.core.errors import SettingError
from uav_detector.core.modality import Modality
from uav_detector.core.model_files import find_model
from uav_detector.inference.detector import Detector
from uav_detector.inference.settings import AUTO, DetectorSettings
from uav_detector.sources.recording import CameraStream

logger = logging.getLogger(__name__)

# Photos are few and have no frame rate to sustain, so they get the accuracy-first models.
DEFAULT_MODELS: dict[str, dict[Modality, str]] = {
    "photo": {"infrared": "search-infrared", "visible": "search-visible"},
    "video": {"infrared": "infrared", "visible": "visible"},
}
_SEARCH_ARCHITECTURE = "convnext"


@dataclass(frozen=True)
class ModalityModels:
    infrared_model: str | None = None
    """The model for infrared images; it overrides --model for them."""
    visible_model: str | None = None
    """The model for visible images; it overrides --model for them."""


class ModelSelector:
    def __init__(self, settings: DetectorSettings, models: ModalityModels | None = None) -> None:
        self.settings, self.models = settings, models or ModalityModels()
        self._overrides = {
            "infrared": self.models.infrared_model,
            "visible": self.models.visible_model,
        }
        self.detectors: dict[str, Detector] = {}  # those in use, by model name, in order of use
        self._loaded: dict[str, Detector] = {}
        self._screening_detectors: dict[str, Detector] = {}
        for name in self._overrides.values():
            if name and name != AUTO:
                find_model(name)  # fail before any output is written, even if it is needed late

    @property
    def depends_on_modality(self) -> bool:
        return self.settings.model == AUTO or any(self._overrides.values())

    def load_detector(self, stream: CameraStream) -> Detector:
        """Each model is loaded once."""
        name = self._select_model(stream)
        self.detectors[name] = self._load_model(name)
        return self.detectors[name]

    def get_screening_loader(self, stream: CameraStream) -> Callable[[], Detector] | None:
        """Return a loader of the fast model, if the stream has photos and a slow search model."""
        detector = self.load_detector(stream)
        is_slow = detector.card.architecture.startswith(_SEARCH_ARCHITECTURE)
        if not (stream.source.still_images and is_slow and detector.detects_people):
            return None
        return partial(self._load_screening_model, DEFAULT_MODELS["video"][stream.modality])

    def _load_screening_model(self, name: str) -> Detector:
        """The settings that filter or scale the results do not apply to it."""
        if name not in self._screening_detectors:
            logger.info("using `%s` to screen shrunk photos at full resolution", name)
            keys = ("backend", "device", "precision", "threads")
            detector = Detector(name, **{key: getattr(self.settings, key) for key in keys})
            self._screening_detectors[name] = detector.create_silent_copy()
        return self._screening_detectors[name]

    def _select_model(self, stream: CameraStream) -> str:
        override = self._overrides[stream.modality]
        name = override or self.settings.model
        if name != AUTO and (override or self._applies_to_stream(name, stream)):
            return name
        medium = "photo" if stream.source.still_images else "video"
        name = DEFAULT_MODELS[medium][stream.modality]
        if name not in self.detectors:
            logger.info(
                "using `%s`, the default model for %s %ss; --%s-model selects another",
                *(name, stream.modality, medium, stream.modality),
            )
        return name

    def _applies_to_stream(self, name: str, stream: CameraStream) -> bool:
        """On a source with both modalities, `--model` is only for its own."""
        card = self._load_model(name).card
        # An imported model takes three channels, whichever modality it was trained on.
        if card.letterbox and card.channels == 3:
            if not any(self._overrides.values()) and stream.is_source_mixed():
                raise SettingError(
                    f"the source has both modalities, and the modality of --model {name} "
                    "is unknown: give it as --infrared-model or --visible-model"
                )
            return True
        modality = "infrared" if card.channels == 1 else "visible"
        return modality == stream.modality or not stream.is_source_mixed()

    def _load_model(self, name: str) -> Detector:
        if name not in self._loaded:
            self._loaded[name] = Detector.from_settings(replace(self.settings, model=name))
        return self._loaded[name]
