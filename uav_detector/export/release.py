"""Exports a model's files, with a tuned confidence and scores measured on the exported graph."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx

from uav_detector.core.card import ModelCard
from uav_detector.core.files import write_atomically
from uav_detector.core.model_files import INT8_SUFFIX, PAIR_SUFFIXES, VERIFIER_SUFFIX, read_card
from uav_detector.datasets.labels import Dataset
from uav_detector.datasets.mix import Part
from uav_detector.evaluation.validation import validate_detector
from uav_detector.export.calibration import calibrate_network
from uav_detector.export.kernel_packing import round_kernels_to_fp16
from uav_detector.export.onnx_graph import export_pair, serialise_to_onnx
from uav_detector.export.quantisation import quantise_graph, save_int8, should_keep_int8
from uav_detector.inference.detector import Detector
from uav_detector.models.heads import DirectHead
from uav_detector.models.network import Network
from uav_detector.speed.throughput import create_network_input, measure_speed_ratio

_AUXILIARY_SUFFIXES = (INT8_SUFFIX, *(VERIFIER_SUFFIX + suffix for suffix in PAIR_SUFFIXES))
SUFFIXES = PAIR_SUFFIXES + _AUXILIARY_SUFFIXES
_CALIBRATION_FRAMES = 32


@dataclass(frozen=True)
class ExportData:
    tune_on: Sequence[Part] = ()  # the in-domain set first
    score_on: Sequence[Dataset] = ()
    calibrate_on: Sequence[Part] = ()  # training sets; if not empty, INT8 is attempted


def export_model(
    network: Network,
    card: ModelCard,
    stem: Path,
    data: ExportData,
    on_image: Callable[[], None],
    report: Callable[[str], None],
    verifier: tuple[Network, ModelCard] | None = None,
) -> list[Path]:
    for path in (Path(f"{stem}{suffix}") for suffix in SUFFIXES):
        if path.exists():
            read_card(path)  # raises unless it is a uav_detector model
    card = replace(card, scores={k: v for k, v in card.scores.items() if not k.endswith(" int8")})
    quantised, network, verifier_id = None, round_kernels_to_fp16(network), None
    if verifier:
        verifier_id = hashlib.sha256(verifier[1].to_json().encode()).hexdigest()[:16]
        verifier = round_kernels_to_fp16(verifier[0]), replace(verifier[1], verifier=verifier_id)
    card = replace(card, verifier=verifier_id)
    with tempfile.TemporaryDirectory() as directory:
        graph = Path(directory, "model.onnx")
        verifier_paths = (
            export_pair(*verifier, graph.with_suffix(VERIFIER_SUFFIX)) if verifier else ()
        )
        verifier_files = {
            f"{stem}{VERIFIER_SUFFIX}{path.suffix}": path.read_bytes() for path in verifier_paths
        }
        graph.write_bytes(
            serialise_to_onnx(network, card, compact=False)
        )  # the quantiser needs FP32
        fp32_detector = Detector(graph, device="cpu", precision="fp32")
        limits_false_people = any(part.entry.false_people for part in data.tune_on)
        # The verifier's rescoring expects the detector's uncalibrated scores.
        if limits_false_people and isinstance(network.head, DirectHead) and not verifier:
            network = round_kernels_to_fp16(
                calibrate_network(network, fp32_detector, data.tune_on, on_image)
            )
            card = replace(card, recall_curve=None)  # measured on the uncalibrated scores
            graph.write_bytes(serialise_to_onnx(network, card, compact=False))
            fp32_detector = Detector(graph, device="cpu", precision="fp32")
        if data.tune_on:
            tuned = validate_detector(fp32_detector, data.tune_on, on_image=on_image)
            card = replace(card, confidence=tuned.confidence, scores=card.scores | tuned.scores)
        card = replace(
            card, scores=card.scores | _score_datasets(fp32_detector, data, card, on_image)
        )
        if data.calibrate_on:
            quantised, card = _try_int8(fp32_detector, graph, card, data, on_image, report)
    files = list(export_pair(network, card, stem))
    for suffix in _AUXILIARY_SUFFIXES:
        Path(f"{stem}{suffix}").unlink(missing_ok=True)
    for name, content in verifier_files.items():
        files.append(Path(name))
        write_atomically(files[-1], content)
    if quantised:
        files.append(Path(f"{stem}{INT8_SUFFIX}"))
        save_int8(quantised, card, files[-1])
    return files


def _score_datasets(
    detector: Detector, data: ExportData, card: ModelCard, on_image: Callable[[], None]
) -> dict[str, Any]:
    results = (
        validate_detector(detector, [Part.from_dataset(d)], card.confidence, on_image)
        for d in data.score_on
    )
    return {name: scores for result in results for name, scores in result.scores.items()}


def _try_int8(
    fp32_detector: Detector,
    graph: Path,
    card: ModelCard,
    data: ExportData,
    on_image: Callable[[], None],
    report: Callable[[str], None],
) -> tuple[onnx.ModelProto | None, ModelCard]:
    frames, total_share = [], sum(part.entry.share for part in data.calibrate_on)
    for entry, dataset in data.calibrate_on:
        stride = int(len(dataset.samples) * total_share / entry.share / _CALIBRATION_FRAMES)
        frames += [
            create_network_input(fp32_detector, s.load_image())
            for s in dataset.samples[:: max(stride, 1)]
        ]
    quantised = quantise_graph(graph, frames)
    save_int8(quantised, fp32_detector.card, graph.with_suffix(INT8_SUFFIX))
    # Runtimes round differently, so the card's scores come from the one that is always installed.
    int8_detector = Detector(graph, backend="onnxruntime", device="cpu")
    in_domain_split = data.tune_on[0].dataset.split
    speedup = measure_speed_ratio(int8_detector, fp32_detector, frames[0])
    scores = validate_detector(int8_detector, data.tune_on, card.confidence, on_image).scores
    map50_loss = card.scores[in_domain_split]["map50"] - scores[in_domain_split]["map50"]
    is_kept = should_keep_int8(speedup, map50_loss)
    decision = "kept" if is_kept else "discarded"
    report(
        f"INT8 is {speedup:.1f} times as fast and costs {map50_loss:.1f} mAP50, so it is {decision}"
    )
    if not is_kept:
        return None, card
    scores |= _score_datasets(int8_detector, data, card, on_image)
    return quantised, replace(
        card, scores=card.scores | {f"{k} int8": v for k, v in scores.items()}
    )
