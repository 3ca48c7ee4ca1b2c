"""Serialisation of an ONNX graph with its model card and checksum."""

import onnx

from uav_detector.core import checksum
from uav_detector.core.card import METADATA_KEY, ModelCard


def serialise_model(model: onnx.ModelProto, card: ModelCard, **metadata: str) -> bytes:
    onnx.helper.set_model_props(
        model, {METADATA_KEY: card.to_json(), checksum.KEY: checksum.BLANK, **metadata}
    )
    return checksum.embed_checksum(model.SerializeToString())
