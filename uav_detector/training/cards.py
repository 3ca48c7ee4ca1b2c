"""Model cards of trained weights, which credit every dataset and parent model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from uav_detector.core.card import ModelCard
from uav_detector.core.errors import TrainingError
from uav_detector.core.model_files import read_card
from uav_detector.models.network import Network
from uav_detector.models.pretrained import find_pretrained_module
from uav_detector.training.config import TrainConfig, get_sampling_options

_CREDIT_KEYS = ("name", "credit", "licence")


def create_card(config: TrainConfig, network: Network, origin: ModelCard | None) -> ModelCard:
    """The card before training. It inherits the licences and sources of every parent model."""
    teacher, proposal_sampler = (
        path and read_card(path) for path in (config.teacher, config.verifies)
    )
    recipe, mix = config.recipe, config.training
    parent_cards = [card for card in (origin, teacher, proposal_sampler) if card]
    provenances = [part.dataset.provenance for part in mix.parts]
    sources: list[dict[str, Any]] = [
        {key: getattr(provenance, key) for key in _CREDIT_KEYS}
        | {"images": len(part.dataset.samples), **get_sampling_options(part)}
        for part, provenance in zip(mix.parts, provenances, strict=True)
    ]
    inherited = [source for card in parent_cards for source in _get_sources(card)]
    if part := find_pretrained_module(network):
        inherited.append({"name": part.source, "credit": part.credit, "licence": "Apache-2.0"})
    for source in inherited:
        if source["name"] not in (item["name"] for item in sources):
            sources.append({key: source[key] for key in _CREDIT_KEYS} | {"inherited": True})
    licences = [card.licence for card in parent_cards] + [source["licence"] for source in sources]
    notices = [item.notice for item in provenances] + [card.notice for card in parent_cards]
    training: dict[str, Any] = {"seed": config.seed}
    for key, card in (("continued_from", origin), ("teacher", teacher)):
        if card:
            training[key] = {"data": {"name": card.data.get("name")}, **card.training}
    return ModelCard(
        name=config.name or recipe.name,
        architecture=recipe.architecture,
        classes=mix.class_names,
        channels=recipe.channels,
        size=recipe.size,
        confidence=origin.confidence if origin else 0.5,
        parameters=network.count_parameters(),
        gflops=round(network.count_gflops(), 2),
        licence=_join_licences(licences),
        notice=next(filter(None, notices), ""),
        data={
            "name": mix.name,
            "credit": "; ".join(filter(None, (item.credit for item in provenances))),
            "split": mix.parts[0].dataset.split,
            "images": mix.image_count,
            "sources": sources,
        },
        recipe=asdict(recipe),
        training=training,
        pyramid=recipe.pyramid,
        ground_resolution=recipe.ground_resolution or None,
    )


def merge_verifier_card(detector: ModelCard, verifier: ModelCard) -> ModelCard:
    """The combined card. The verifier's card already has the model's name and every licence."""
    sources = {item["name"]: item for item in _get_sources(detector)}
    for item in _get_sources(verifier):
        sources.setdefault(item["name"], item)
    return replace(
        detector,
        name=verifier.name,
        licence=verifier.licence,
        notice=verifier.notice,
        data=detector.data | {"sources": list(sources.values())},
        training=detector.training | {"verifier": verifier.training},
        scores={},
        recall_curve=None,
    )


def check_compatible(
    card: ModelCard, class_names: Sequence[str], channels: int, parent_name: str, child_name: str
) -> None:
    """Raise unless the parent's `card` has the same `class_names` and `channels`."""
    if (card.classes, card.channels) != (tuple(class_names), channels):
        raise TrainingError(
            f"{parent_name} has classes {card.classes} and {card.channels} channels, but its "
            f"{child_name} has {tuple(class_names)} and {channels}"
        )


def _get_sources(card: ModelCard) -> list[dict[str, Any]]:
    """The card's sources. A card with a single dataset may lack the `sources` key."""
    single_source = {"name": card.name, "credit": "", **card.data, "licence": card.licence}
    return list(card.data.get("sources", [single_source]))


def _join_licences(licences: Sequence[str]) -> str:
    return ", and ".join(dict.fromkeys(part for item in licences for part in item.split(", and ")))
