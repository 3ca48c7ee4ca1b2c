"""Replaces the card in a model's files, and leaves their weights as they are."""

from pathlib import Path

import onnx
import safetensors.numpy

from uav_detector.core import checksum
from uav_detector.core.card import METADATA_KEY, ModelCard
from uav_detector.core.files import write_atomically
from uav_detector.core.model_files import ModelFiles, read_safetensors_metadata


def replace_card(files: ModelFiles, card: ModelCard) -> list[Path]:
    """Return the rewritten files. A verifier has its own card, which does not change."""
    changes = {METADATA_KEY: card.to_json(), checksum.KEY: checksum.BLANK}
    contents = {}
    for path in filter(None, (files.onnx, files.int8)):
        model = onnx.load_from_string(path.read_bytes())
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        onnx.helper.set_model_props(model, metadata | changes)
        contents[path] = model.SerializeToString()
    if files.safetensors:
        tensors = safetensors.numpy.load(files.safetensors.read_bytes())
        metadata = read_safetensors_metadata(files.safetensors)
        contents[files.safetensors] = safetensors.numpy.save(tensors, metadata | changes)
    for path, content in contents.items():
        write_atomically(path, checksum.embed_checksum(content))
    return list(contents)
