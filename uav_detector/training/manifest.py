"""A manifest: the datasets of one model, and the stages that train it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from uav_detector.core.errors import DatasetError, SettingError
from uav_detector.core.options import convert_option_values, from_mapping
from uav_detector.core.text_files import read_yaml
from uav_detector.datasets.entry import DatasetEntry, parse_entry
from uav_detector.training.papers import find_recipe
from uav_detector.training.recipes import Recipe, adapt_for_verifier

MANIFESTS = Path(__file__).parent / "manifests"
_KEYS = ("name", "recipe", "classes", "datasets", "validation", "stages", "export")


@dataclass(frozen=True)
class Stage:
    name: str
    recipe: Recipe
    weights: str = ""  # an earlier stage, a shipped model or a file
    teacher: str = ""  # as `weights`
    verifies: str = ""  # as `weights`; the detector for which this stage trains a verifier
    shares: dict[str, float] = field(default_factory=dict)  # if set, only these datasets are used
    seed: int = 0


@dataclass(frozen=True)
class ExportOptions:
    int8: bool = True  # add an INT8 graph, if it is faster and as accurate
    byte_kernels: bool = False  # store the weights in 8 bits


@dataclass(frozen=True)
class Manifest:
    name: str
    directory: Path
    classes: tuple[str, ...]
    datasets: tuple[DatasetEntry, ...]
    validation: tuple[DatasetEntry, ...]
    stages: tuple[Stage, ...]
    export: ExportOptions

    def get_stage_entries(self, stage: Stage) -> list[DatasetEntry]:
        shares = stage.shares or {entry.name: entry.share for entry in self.datasets}
        return [replace(e, share=shares[e.name]) for e in self.datasets if shares.get(e.name)]


def find_manifest(name: str) -> Path:
    """A file, or the manifest of a shipped model."""
    shipped_manifests = {path.stem: path for path in sorted(MANIFESTS.glob("*.yaml"))}
    path = shipped_manifests.get(name, Path(name))
    if not path.is_file():
        raise SettingError(
            f"'{name}' is not a manifest, and a recipe needs --data: pass a .yaml file, or one of "
            f"{', '.join(shipped_manifests)}"
        )
    return path


def read_manifest(path: Path, root: Path) -> Manifest:
    """`root` is the directory of the public datasets."""
    content = read_yaml(path) or {}
    with _prefix_errors(path):
        if unknown_keys := [key for key in _require_mapping(content) if key not in _KEYS]:
            raise SettingError(f"unknown key '{unknown_keys[0]}'; choose from {', '.join(_KEYS)}")
        if missing := [key for key in ("recipe", "datasets", "validation") if not content.get(key)]:
            raise SettingError(f"the key `{missing[0]}` is required")
        recipe = find_recipe(str(content["recipe"]))
        entries: dict[str, list[DatasetEntry]] = {"datasets": [], "validation": []}
        for key, section_entries in entries.items():
            for name, options in _require_mapping(content[key]).items():
                with _prefix_errors(f"{key}: {name}"):
                    section_entries.append(
                        parse_entry(name, _require_mapping(options), root, path.parent)
                    )
        stages = []
        for name, options in (_require_mapping(content.get("stages")) or {"train": {}}).items():
            with _prefix_errors(f"stages: {name}"):
                stages.append(
                    _parse_stage(name, _require_mapping(options), recipe, entries["datasets"])
                )
        with _prefix_errors("export"):
            export = from_mapping(ExportOptions, _require_mapping(content.get("export")))
        values = convert_option_values(
            Manifest, {k: content[k] for k in ("name", "classes") if k in content}
        )
        return Manifest(
            values.get("name") or path.stem,
            path.parent,
            values.get("classes", ()),
            tuple(entries["datasets"]),
            tuple(entries["validation"]),
            tuple(stages),
            export,
        )


def _parse_stage(
    name: str, options: Mapping[str, Any], recipe: Recipe, datasets: list[DatasetEntry]
) -> Stage:
    if not name.replace("-", "").replace("_", "").isalnum():
        raise SettingError(f"a stage name must contain only letters, digits, - and _, got '{name}'")
    recipe = adapt_for_verifier(recipe) if options.get("verifies") else recipe
    recipe = replace(
        recipe, **convert_option_values(Recipe, _require_mapping(options.get("recipe")))
    )
    stage = from_mapping(
        Stage, {k: v for k, v in options.items() if k != "recipe"}, name=name, recipe=recipe
    )
    if unknown_keys := set(stage.shares) - {entry.name for entry in datasets}:
        raise SettingError(f"`shares` names {min(unknown_keys)}, which is not in `datasets`")
    shares = list(stage.shares.values()) or [entry.share for entry in datasets]
    if not (all(0 <= share <= 1e6 for share in shares) and any(shares)) or stage.seed < 0:
        raise SettingError(
            f"`shares` must be in [0, 1e6] and not all 0, and `seed` at least 0; got {shares} and "
            f"{stage.seed}"
        )
    return stage


def _require_mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) and value not in (None, "", "null", "~"):
        raise SettingError(f"expected a mapping of `name: value`, got {repr(value)[:60]}")
    return value if isinstance(value, dict) else {}


@contextmanager
def _prefix_errors(location: object) -> Iterator[None]:
    try:
        yield
    except (SettingError, DatasetError) as error:
        raise DatasetError(f"{location}: {error}") from error
