"""`uav-detector import`"""

from pathlib import Path

from tyro.conf import Positional

from uav_detector.cli.terminal import print_lines
from uav_detector.core.classes import split_names
from uav_detector.core.files import check_absent, write_atomically
from uav_detector.core.model_files import read_card
from uav_detector.export.importing import ImportOverrides, import_model


def run(
    source: Positional[Path],
    out: Path = Path(),
    name: str | None = None,
    classes: tuple[str, ...] = (),
    licence: str | None = None,
    size: int | None = None,
    overwrite: bool = False,
) -> None:
    """Wrap an ONNX export of YOLOv5, v8, 11, 26 or RT-DETR as a model that --model takes.

    Args:
        source: The exported file, which is not modified.
        out: A path that ends in .onnx, or a directory for NAME-imported.onnx.
        name: The model's name in its card; by default the file's.
        classes: The class names in order; by default those in the file.
        licence: The model's licence; by default those in the file.
        size: The working size, for an export with a dynamic input; by default the file's.
        overwrite: Replace an existing uav_detector model.
    """
    name = name or source.stem
    out = out if out.suffix == ".onnx" else out / f"{name}-imported.onnx"
    if not overwrite:
        check_absent(out.parent, [out.name])
    elif out.exists():
        read_card(out)  # raises unless it is a uav_detector model
    content, card = import_model(source, ImportOverrides(name, split_names(classes), licence, size))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
    print_lines(
        f"{out}: {len(card.classes)} classes, working size {card.size}, under {card.licence}"
    )
