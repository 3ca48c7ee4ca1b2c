"""The initial weights of a run."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from safetensors.torch import load_file

from uav_detector.core import boxes as geometry
from uav_detector.core.errors import TrainingError, get_first_line
from uav_detector.datasets.mix import find_covered_classes
from uav_detector.models import build_network
from uav_detector.models.heads import AnchorHead
from uav_detector.models.network import Network
from uav_detector.models.pretrained import find_pretrained_module
from uav_detector.models.storage import load_network
from uav_detector.training.anchors import cluster_anchors
from uav_detector.training.config import TrainConfig
from uav_detector.training.data.frame_store import FrameStore


def create_untrained_network(config: TrainConfig) -> Network:
    torch.manual_seed(config.seed)
    recipe = config.recipe
    return build_network(recipe.architecture, recipe.channels, len(config.training.class_names))


def create_initial_network(config: TrainConfig, frames: FrameStore) -> Network:
    network = create_untrained_network(config)
    if config.initial:
        trained, card = load_network(config.initial)
        _transfer_weights(network, config.training.class_names, trained, card.classes)
    elif backbone := find_pretrained_module(network):
        backbone.load_pretrained(load_file(_download_pretrained(backbone.source)))
    elif isinstance(network.head, AnchorHead) and config.recipe.cluster_anchors:
        anchors = network.head.anchors
        sizes = np.concatenate([geometry.compute_sizes(labels.boxes) for labels in frames.labels])
        clustered = cluster_anchors(sizes, anchors.numel() // 2, np.random.default_rng(config.seed))
        anchors.copy_(torch.from_numpy(clustered).view_as(anchors))
    return network


@torch.no_grad()
def average_with_initial_weights(network: Network, config: TrainConfig) -> Network:
    """Interpolate from `network` toward the run's initial weights by the recipe's `start_share`."""
    if not (config.initial and config.recipe.start_share):
        return network
    initial, averaged = copy.deepcopy(network), copy.deepcopy(network)
    trained, card = load_network(config.initial)
    _transfer_weights(initial, config.training.class_names, trained, card.classes)
    for tensor, initial_tensor in zip(
        averaged.state_dict().values(), initial.state_dict().values(), strict=True
    ):
        if tensor.is_floating_point():
            tensor.lerp_(initial_tensor, config.recipe.start_share)
    return averaged


def _download_pretrained(model: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return str(hf_hub_download(model, "model.safetensors"))
    except OSError as error:
        raise TrainingError(
            f"cannot download {model} from Hugging Face: {get_first_line(error)}"
        ) from error


@torch.no_grad()
def _transfer_weights(
    network: Network, classes: Sequence[str], trained: Network, trained_classes: Sequence[str]
) -> None:
    """Copy the weights of `trained`. A class keeps its output rows if its name or group is in
    `trained_classes`, and keeps its initialisation otherwise."""
    source_ids = {
        i: ids[0]
        for i, name in enumerate(classes)
        if (ids := find_covered_classes(name, trained_classes))
    }
    rows = network.head.get_output_rows(list(source_ids))
    trained_rows = trained.head.get_output_rows(list(source_ids.values()))
    class_layer_names = network.head.get_class_layer_names()
    trained_state = trained.state_dict()
    for name, tensor in network.state_dict().items():
        if name not in trained_state:  # an added output level
            continue
        if name.removeprefix("head.").rpartition(".")[0] in class_layer_names:
            tensor[rows] = trained_state[name][trained_rows]
        elif tensor.shape == trained_state[name].shape:
            tensor.copy_(trained_state[name])
        else:  # the input layer with another channel count; preserves the response to grey images
            tensor.copy_(trained_state[name].sum(1, keepdim=True) / tensor.shape[1])
