"""Finding a model's files from a name or a path, and reading its card."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from uav_detector.core import checksum
from uav_detector.core.card import ModelCard
from uav_detector.core.errors import ModelError
from uav_detector.core.runtime import import_onnxruntime

WEIGHTS = Path(__file__).parent.parent / "weights"
ALIASES = {"infrared": "nano-infrared", "visible": "nano-visible"}
INT8_SUFFIX = ".int8.onnx"
WEIGHT_BITS_KEY = "uav_detector.weight_bits"
VERIFIER_SUFFIX = ".verifier"
PAIR_SUFFIXES = (".onnx", ".safetensors")


@dataclass(frozen=True)
class ModelFiles:
    """A model's card, and whichever of its files exist."""

    path: Path  # the file that the user specified
    card: ModelCard

    @cached_property
    def onnx(self) -> Path | None:
        return self._find_matching_file(".onnx")

    @cached_property
    def safetensors(self) -> Path | None:
        return self._find_matching_file(".safetensors")

    @cached_property
    def int8(self) -> Path | None:
        return self._find_matching_file(INT8_SUFFIX)

    @cached_property
    def verifier(self) -> "ModelFiles | None":
        if self.card.verifier is None:
            return None
        path = self.path.with_suffix(VERIFIER_SUFFIX + self.path.suffix)
        if not path.is_file():
            raise ModelError(f"{self.path} needs {path.name} beside it: copy all of its files")
        files = ModelFiles(path, read_card(path))
        if files.card.verifier != self.card.verifier:
            raise ModelError(f"{path} is the verifier of other weights than {self.path.name}")
        return files

    def for_torch(self) -> "ModelFiles":
        """Return this model with its .safetensors path, which training and export need."""
        if self.safetensors is None:
            expected_path = self.path.with_suffix(".safetensors")
            raise ModelError(f"{expected_path} is missing: this command requires the torch weights")
        return ModelFiles(self.safetensors, self.card)

    def _find_matching_file(self, suffix: str) -> Path | None:
        file = self.path.with_suffix(suffix)
        # A stale file with the same stem has a different card, and is ignored.
        return (
            file if file == self.path or (file.is_file() and read_card(file) == self.card) else None
        )


def list_shipped_models() -> list[str]:
    return sorted(path.stem for path in WEIGHTS.glob("*.onnx") if "." not in path.stem)


def is_shipped(name: str) -> bool:
    return ALIASES.get(name, name) in list_shipped_models()


def find_weights(model: str | Path) -> Path:
    return find_model(model).for_torch().path


def find_model(model: str | Path) -> ModelFiles:
    """Resolve a shipped model's name, a model file, or the path of a pair without its suffix."""
    name = ALIASES.get(str(model), str(model))
    base_path = WEIGHTS / name if name in list_shipped_models() else Path(model).expanduser()
    paths = [base_path, *(Path(f"{base_path}{suffix}") for suffix in PAIR_SUFFIXES)]
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        names = ", ".join([*ALIASES, *list_shipped_models()])
        raise ModelError(f"there is no model file '{model}', and the shipped models are: {names}")
    if path.name.endswith(INT8_SUFFIX):
        fp32_name = path.name.removesuffix(INT8_SUFFIX) + ".onnx"
        raise ModelError(f"name {fp32_name} instead of {path.name}: INT8 is selected automatically")
    return ModelFiles(path, read_card(path))


def read_card(path: Path) -> ModelCard:
    if path.suffix == ".safetensors":
        metadata = read_safetensors_metadata(path)
    elif path.suffix == ".onnx":
        metadata = _read_onnx_metadata(path)
    else:
        raise ModelError(
            f"{path} is not a uav_detector model: those end in .safetensors or .onnx "
            "(pickled files such as .pt are never loaded)"
        )
    if not checksum.is_intact(path.read_bytes()):
        raise ModelError(f"{path} is corrupt: it does not match its checksum")
    return ModelCard.from_metadata(metadata, path)


def read_weight_bits(int8: Path) -> int:
    return int(_read_onnx_metadata(int8).get(WEIGHT_BITS_KEY, 8))


def read_safetensors_metadata(path: Path) -> dict[str, str]:
    # Imported here: rosdep has no key for it, and the node runs from .onnx without it.
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return dict(file.metadata() or {})
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path} is truncated or is not a safetensors file: {error}") from error


def _read_onnx_metadata(path: Path) -> dict[str, str]:
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = runtime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ModelError(f"{path} is truncated or is not an ONNX model") from error
    return dict(session.get_modelmeta().custom_metadata_map)
