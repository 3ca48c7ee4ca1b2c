"""Training recipes. A variant is a few overrides of another recipe."""

from dataclasses import dataclass, fields, replace
from math import inf

from uav_detector.core.card import STRIDE, VERIFIER, ModelCard
from uav_detector.core.errors import SettingError

_MINIMUM_VALUES = {
    **dict.fromkeys(("scale", "wide_scale", "decay_share"), 0.01),
    **dict.fromkeys(("channels", "steps", "validations"), 1),
    **dict.fromkeys(("batch", "closing_batch", "pasted_length"), 2),
    **dict.fromkeys(("size", "crop", "closing_crop"), STRIDE),
}


@dataclass(frozen=True)
class Recipe:
    name: str
    architecture: str
    channels: int
    size: int  # long side of a frame at scale 1; becomes the model's working size
    steps: int
    # In metres per pixel; 0 for none. Stored in the card: frames with telemetry are downscaled to
    # it.
    ground_resolution: float = 0.0
    pyramid: bool = True  # stored in the card; optional for a head with two levels
    batch: int = 16
    crop: int = 192
    # The closing phase uses larger crops, because SE, ODConv and SPPF pool over the whole input.
    closing_share: float = 0.1
    closing_batch: int = 8
    closing_crop: int = 384
    learning_rate: float = 3e-3
    pretrained_rate: float = 1.0  # the learning-rate multiplier of the pretrained layers
    weight_decay: float = 0.05
    warmup_steps: int = 100
    decay_share: float = 0.6
    ema_decay: float = 0.998
    # The weight of the initial weights in the result; limits forgetting (Wortsman et al. 2022).
    start_share: float = 0.0
    # Crop sampling
    near_object: float = 0.75  # the other crops are placed uniformly at random
    hard_examples: float = 0.0  # the fraction of `near_object` crops placed on mined errors
    class_balance: float = 0.0  # 0 samples objects uniformly, 1 samples classes uniformly
    scale: tuple[float, float] = (0.75, 1.33)
    wide_scale: tuple[float, float] = (0.5, 2.2)
    wide_scale_share: float = 0.0
    other_height: float = 0.0  # the fraction of large objects rescaled to simulate another altitude
    min_length: float = 0.0  # shorter objects are ignored, so that noise is not learned as people
    quarter_turns: float = 0.0
    mosaic: float = 0.0
    # Photometric augmentation, as fractions of the crops
    other_camera: float = 0.0  # strong gamma, contrast, blur and noise
    high_contrast: float = 0.0  # amplified local contrast, as in a sunlit thermal scene
    shade: float = 0.0  # deep, dappled shade, as under trees
    inverted: float = 0.0  # inverted intensity, as for a cool car on hot asphalt
    synthetic_background: float = 0.0  # synthetic skylines, lattices and foliage
    # Augmentation strength for crops without a large target: in the main and the closing phase.
    augmentation: tuple[float, float] = (1.0, 1.0)
    # People
    max_person: float = 0.0  # if set, longer people are downscaled by pyramid steps
    # The fraction of person-centred crops that are rotated, and enlarged if the person is small.
    turned_people: float = 0.0
    slanted_people: float = 0.0  # the fraction of those rotated by an arbitrary angle
    pasted_length: tuple[float, float] = (10.0, 64.0)
    drawn_people: float = 0.6  # the fraction of composited people that are synthetic
    # The fraction of distractors that are cool shrubs. If it is above 0, small composited people
    # are never cooler than the background.
    scraps: float = 0.0
    validations: int = 7  # in a long run
    # Losses
    slide_loss: bool = False
    eiou: bool = True  # for the anchor-based head; otherwise CIoU
    focal_eiou: bool = False
    cluster_anchors: bool = True

    def __post_init__(self) -> None:
        for recipe_field in fields(self):
            value = getattr(self, recipe_field.name)
            numbers = (
                value if isinstance(value, tuple) else () if isinstance(value, str) else (value,)
            )
            minimum = _MINIMUM_VALUES.get(recipe_field.name, 0)
            if not all(minimum <= number < inf for number in numbers):
                raise SettingError(
                    f"{recipe_field.name} must be finite and at least {minimum}, got {value}"
                )
        if self.start_share >= 1:
            raise SettingError(f"start_share must be below 1, got {self.start_share}")
        if self.crop % STRIDE or self.closing_crop % STRIDE:
            raise SettingError(
                f"crop and closing_crop must each be a multiple of {STRIDE}, got {self.crop} and "
                f"{self.closing_crop}"
            )


G_YOLO = Recipe(
    name="g-yolo",
    architecture="g-yolo",
    channels=1,
    size=640,
    steps=15_000,
    closing_share=0.15,
    near_object=0.72,
    class_balance=0.3,
    wide_scale_share=0.2,
    other_height=0.5,
    min_length=7.0,
    quarter_turns=0.12,
    other_camera=0.35,
    inverted=0.13,
    synthetic_background=0.18,
    slide_loss=True,
)
L_YOLO = Recipe(
    name="l-yolo",
    architecture="l-yolo",
    channels=3,
    size=1280,
    steps=5_000,
    closing_share=0.06,
    closing_batch=6,
    near_object=0.88,
    class_balance=0.5,
    scale=(0.62, 1.2),
    other_camera=0.05,
)
NANO_INFRARED = replace(
    G_YOLO,
    name="nano-infrared",
    architecture="nano-infrared-2",
    steps=30_000,
    batch=24,
    slide_loss=False,
)
NANO_VISIBLE = replace(
    L_YOLO,
    name="nano-visible",
    architecture="nano-visible",
    steps=20_000,
    batch=24,
    closing_share=0.1,
    closing_batch=8,
)
SEARCH_INFRARED, SEARCH_VISIBLE = (
    replace(
        base,
        name=name,
        architecture="convnext-tiny-2",
        steps=6000,
        learning_rate=1.5e-3,
        pretrained_rate=0.08,
    )
    for base, name in ((NANO_INFRARED, "search-infrared"), (NANO_VISIBLE, "search-visible"))
)


def apply_full_length_schedule(recipe: Recipe) -> Recipe:
    """A long schedule of large batches, which needs a GPU."""
    long_recipe = replace(
        recipe, warmup_steps=300, decay_share=0.7, ema_decay=0.999, closing_share=0.15
    )
    if recipe.channels == 1:
        return replace(
            long_recipe, steps=20_000, batch=64, crop=256, closing_batch=20, closing_crop=512
        )
    # VisDrone has few scenes, and would be overfitted without stronger augmentation.
    return replace(
        long_recipe,
        steps=12_000,
        batch=32,
        crop=384,
        closing_batch=12,
        closing_crop=640,
        scale=(0.6, 1.4),
        wide_scale=(0.4, 2.0),
        wide_scale_share=0.2,
        mosaic=0.4,
        other_camera=0.15,
        weight_decay=0.1,
    )


def adapt_for_refining(recipe: Recipe) -> Recipe:
    """A second run on the same data, with hard-example mining.

    Strong augmentation lowers accuracy mainly on small objects, so only large objects keep it.
    """
    return replace(
        recipe,
        batch=recipe.batch * 2 // 3,
        crop=256,
        closing_share=0.3,
        closing_batch=recipe.batch // 3,
        learning_rate=recipe.learning_rate * 2 / 3,
        decay_share=0.95,
        hard_examples=0.5,
        other_camera=recipe.other_camera * 1.4,
        inverted=recipe.inverted * 2,
        synthetic_background=recipe.synthetic_background / 2,
        augmentation=(0.4, 0.15),
    )


def adapt_for_verifier(recipe: Recipe) -> Recipe:
    """A verifier's recipe. It keeps the detector's crop settings, since proposals come from those
    crops."""
    return replace(
        recipe,
        architecture=VERIFIER,
        steps=4000,
        batch=16,
        closing_share=0,
        learning_rate=0.002,
        pretrained_rate=0.15,
        warmup_steps=30,
        decay_share=0.8,
        validations=1,
    )


def adapt_to_weights(recipe: Recipe, card: ModelCard) -> Recipe:
    """Copy the architecture, scale and `pretrained_rate` from the `card` of trained weights."""
    return replace(
        recipe,
        architecture=card.architecture,
        channels=card.channels,
        size=card.size,
        pyramid=card.pyramid,
        ground_resolution=card.ground_resolution or 0.0,
        pretrained_rate=card.recipe.get("pretrained_rate", recipe.pretrained_rate),
    )


def override_batch_shape(recipe: Recipe, batch: int | None, crop: int | None) -> Recipe:
    """Override `batch` or `crop`, and scale the closing phase's values to match."""
    if batch:
        closing_value = max(batch * recipe.closing_batch // recipe.batch, 2)
        recipe = replace(recipe, batch=batch, closing_batch=closing_value)
    if crop:
        closing_value = max(crop, min(2 * crop, recipe.closing_crop))
        recipe = replace(recipe, crop=crop, closing_crop=closing_value)
    return recipe


def adapt_for_fine_tuning(recipe: Recipe) -> Recipe:
    return replace(recipe, steps=2000, learning_rate=recipe.learning_rate / 3)
