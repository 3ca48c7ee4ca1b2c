"""The detector's options, for Python, the node and the command line alike."""

import logging
from dataclasses import dataclass, replace
from typing import Literal

from uav_detector.core.options import check_options, define_option

AUTO = "auto"
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectorSettings:
    model: str = define_option(
        "infrared", "A shipped model's name, or a .onnx or .safetensors file."
    )
    confidence: float | None = define_option(
        None, "Lowest score kept; by default the model's own.", (0, 1)
    )
    classes: tuple[str, ...] = define_option((), "Class names to keep; by default all.")
    backend: Literal["auto", "torch", "onnxruntime", "openvino"] = define_option(
        "auto", "auto selects the fastest."
    )
    device: str = define_option("auto", "auto, cpu, cuda or cuda:N.")
    precision: Literal["auto", "fp32"] = define_option("auto", "auto allows FP16, BF16 and INT8.")
    size: int | None = define_option(
        None, "Long side that frames are scaled to; by default the model's own.", (32, 4096)
    )
    tiling: Literal["auto", "always", "never"] = define_option(
        "auto", "When large frames are tiled."
    )
    black_hot: bool = define_option(False, "The camera shows warm things dark.")
    max_detections: int | None = define_option(
        None, "Most boxes for a frame; by default 500 for each tile.", (1, 1_000_000)
    )
    threads: int | None = define_option(
        None, "CPU threads; by default one for each core.", (1, 4096)
    )

    def __post_init__(self) -> None:
        check_options(self)

    def with_default_model(self, fitting: str, announce: bool = True) -> "DetectorSettings":
        """Replace the `auto` model with the default for the source."""
        if self.model != AUTO:
            return self
        if announce:
            logger.info(
                "using `%s`, the default model for these images; --model selects another", fitting
            )
        return replace(self, model=fitting)


AUTO_MODEL_SETTINGS = DetectorSettings(AUTO)  # the command line's default
