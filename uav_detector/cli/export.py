"""`uav-detector export`"""

from dataclasses import replace
from pathlib import Path

from tyro.conf import Positional

from uav_detector.cli.terminal import print_lines, show_progress
from uav_detector.core.errors import ModelError
from uav_detector.core.files import check_absent
from uav_detector.core.machine import get_max_int8_weight_bits
from uav_detector.core.model_files import PAIR_SUFFIXES, find_model
from uav_detector.datasets.loading import open_source
from uav_detector.datasets.mix import Part
from uav_detector.export.kernel_packing import round_kernels_to_int8
from uav_detector.export.release import SUFFIXES, ExportData, export_model
from uav_detector.models.storage import load_network
from uav_detector.training.loop import BEST


def run(
    source: Positional[Path],
    out: Path | None = None,
    size: int | None = None,
    data: Path | None = None,
    tune_on: str | None = None,
    score_on: tuple[str, ...] = (),
    int8: bool = False,
    byte_kernels: bool = False,
    overwrite: bool = False,
) -> None:
    """Export NAME.onnx for inference, and NAME.safetensors for torch and fine-tuning.

    Args:
        source: A training run's directory, a .safetensors file or a shipped model's name.
        out: A directory, or a path that ends in .onnx; by default the run's directory.
        size: Override the default working size in the model card.
        data: The dataset for --tune-on and --score-on.
        tune_on: Set the default confidence to the one with the best F1 on this split.
        score_on: Add the scores on these splits to the card.
        int8: Add NAME.int8.onnx, if it is faster and costs under a point of mAP50 on --tune-on.
        byte_kernels: Store the weights in 8 bits, which halves the files but saves no time.
        overwrite: Replace an earlier export.
    """
    if (tune_on or score_on) and data is None:
        raise ModelError("--tune-on and --score-on need --data")
    if int8 and not (tune_on and get_max_int8_weight_bits()):
        raise ModelError(
            "--int8 needs --tune-on, and a processor with INT8 support (AVX2) to measure it on"
        )
    files = find_model(source / BEST if source.is_dir() else source).for_torch()
    network, card = load_network(files.path)
    network = round_kernels_to_int8(network) if byte_kernels else network
    verifier = load_network(files.verifier.path) if files.verifier else None
    if size and size != card.size:
        card = replace(card, size=size, scores={}, recall_curve=None)
    export_data = ExportData()
    if data:
        data_source = open_source(data)
        export_data = ExportData(
            [Part.from_dataset(data_source.load_split(tune_on))] if tune_on else [],
            [data_source.load_split(split) for split in score_on],
            [Part.from_dataset(data_source.load_split(data_source.training_splits[0]))]
            if int8
            else [],
        )
    out = out or (source if source.is_dir() else Path())
    stem = out.with_suffix("") if out.suffix in PAIR_SUFFIXES else out / card.name
    if not overwrite:
        check_absent(stem.parent, [stem.name + suffix for suffix in SUFFIXES])
    with show_progress("Scoring", None) as advance:
        print_lines(*export_model(network, card, stem, export_data, advance, print_lines, verifier))
