"""The spectral band of a camera."""

from typing import Literal

Modality = Literal["infrared", "visible"]
