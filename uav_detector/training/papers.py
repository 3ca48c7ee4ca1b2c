"""The ablation tables of both papers, each row with the recipe that rebuilds it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from uav_detector.core.errors import SettingError
from uav_detector.training.recipes import (
    G_YOLO,
    L_YOLO,
    NANO_INFRARED,
    NANO_VISIBLE,
    SEARCH_INFRARED,
    SEARCH_VISIBLE,
    Recipe,
)


@dataclass(frozen=True)
class PaperRow:
    recipe: Recipe
    parameters: float  # millions
    gflops: float
    map50: float
    fps: int | None = None  # at batch 16 on the authors' GPU
    recall: float | None = None
    map50_95: float | None = None


class Claim(NamedTuple):
    """A paper's claim about the effect of `change`, as the difference between two rows."""

    change: str
    before: str
    after: str


def _create_g_yolo_row(
    name: str, switches: str, metrics: tuple[float, float, float, int]
) -> PaperRow:
    architecture = f"yolov8n{switches}"
    return PaperRow(
        replace(G_YOLO, name=name, architecture=architecture, slide_loss=False), *metrics
    )


def _create_l_yolo_recipe(
    name: str, switches: str, eiou: bool = False, anchors: bool = False
) -> Recipe:
    architecture = f"yolov5s{switches}"
    return replace(L_YOLO, name=name, architecture=architecture, eiou=eiou, cluster_anchors=anchors)


# The first row of each table is the paper's baseline.
TABLES = {
    "g-yolo": (
        _create_g_yolo_row("yolov8n", "", (3.1, 8.1, 94.9, 485)),
        _create_g_yolo_row("g-yolo-ghost", "+ghost", (1.9, 5.6, 92.5, 540)),
        _create_g_yolo_row("g-yolo-odconv", "+odconv", (2.1, 6.7, 94.2, 492)),
        _create_g_yolo_row("g-yolo-se", "+se", (2.9, 7.9, 94.1, 476)),
        _create_g_yolo_row("g-yolo-dwconv", "+dwconv", (2.8, 7.8, 93.9, 483)),
        _create_g_yolo_row("g-yolo-ghost-odconv", "+ghost+odconv", (1.1, 4.3, 92.1, 552)),
        _create_g_yolo_row("g-yolo-ghost-odconv-se", "+ghost+odconv+se", (1.0, 3.9, 91.1, 539)),
        _create_g_yolo_row("g-yolo-no-slide", "+ghost+odconv+se+dwconv", (0.8, 3.7, 91.2, 552)),
        PaperRow(G_YOLO, 0.8, 3.7, 91.4, 556),
    ),
    "l-yolo": (
        PaperRow(_create_l_yolo_recipe("yolov5s", ""), 7.2, 16.5, 33.9, None, 34.5, 18.2),
        PaperRow(
            _create_l_yolo_recipe("yolov5s-shufflenetv2", "+shufflenetv2"),
            2.7,
            6.5,
            19.0,
            None,
            22.5,
        ),
        PaperRow(
            _create_l_yolo_recipe("yolov5s-mobilenetv3", "+mobilenetv3"), 3.9, 7.3, 20.5, None, 26.2
        ),
        PaperRow(
            _create_l_yolo_recipe("yolov5s-pp-lcnet", "+pp-lcnet"), 3.8, 8.2, 27.0, None, 27.4
        ),
        PaperRow(_create_l_yolo_recipe("l-yolo-m1", "+ghost"), 3.6, 8.1, 30.6, None, 31.4, 15.6),
        PaperRow(
            _create_l_yolo_recipe("l-yolo-m2", "", eiou=True), 7.2, 16.5, 35.3, None, 35.8, 19.2
        ),
        PaperRow(_create_l_yolo_recipe("l-yolo-m3", "+p2"), 7.3, 19.0, 39.2, None, 39.4, 22.3),
        PaperRow(
            _create_l_yolo_recipe("l-yolo-m4", "", anchors=True), 7.2, 16.5, 34.7, None, 35.6, 18.9
        ),
        PaperRow(
            _create_l_yolo_recipe("l-yolo-m5", "+ghost", eiou=True),
            3.6,
            8.1,
            31.8,
            None,
            31.9,
            16.3,
        ),
        PaperRow(
            _create_l_yolo_recipe("l-yolo-m6", "+ghost+p2", eiou=True),
            3.7,
            9.5,
            35.0,
            None,
            36.3,
            19.1,
        ),
        PaperRow(L_YOLO, 3.7, 9.5, 35.3, None, 36.6, 19.2),
    ),
}
CLAIMS = {
    "g-yolo": (
        Claim("GhostBottleneckV2", "yolov8n", "g-yolo-ghost"),
        Claim("ODConv", "yolov8n", "g-yolo-odconv"),
        Claim("SE", "yolov8n", "g-yolo-se"),
        Claim("DWConv", "yolov8n", "g-yolo-dwconv"),
        Claim("ODConv, after Ghost", "g-yolo-ghost", "g-yolo-ghost-odconv"),
        Claim("SE, after those", "g-yolo-ghost-odconv", "g-yolo-ghost-odconv-se"),
        Claim("DWConv, after those", "g-yolo-ghost-odconv-se", "g-yolo-no-slide"),
        Claim("Slide loss", "g-yolo-no-slide", "g-yolo"),
        Claim("All of G-YOLO", "yolov8n", "g-yolo"),
    ),
    "l-yolo": (
        Claim("Ghost", "yolov5s", "l-yolo-m1"),
        Claim("Ghost over ShuffleNetV2", "yolov5s-shufflenetv2", "l-yolo-m1"),
        Claim("Ghost over MobileNetV3", "yolov5s-mobilenetv3", "l-yolo-m1"),
        Claim("Ghost over PP-LCNet", "yolov5s-pp-lcnet", "l-yolo-m1"),
        Claim("EIoU", "yolov5s", "l-yolo-m2"),
        Claim("The stride-4 head", "yolov5s", "l-yolo-m3"),
        Claim("K-means++ anchors", "yolov5s", "l-yolo-m4"),
        Claim("EIoU, after Ghost", "l-yolo-m1", "l-yolo-m5"),
        Claim("The stride-4 head, after those", "l-yolo-m5", "l-yolo-m6"),
        Claim("K-means++ anchors, after those", "l-yolo-m6", "l-yolo"),
        Claim("All of L-YOLO", "yolov5s", "l-yolo"),
    ),
}
RECIPES = {row.recipe.name: row.recipe for rows in TABLES.values() for row in rows} | {
    "l-yolo-m7": L_YOLO,
    "nano-infrared": NANO_INFRARED,
    "search-infrared": SEARCH_INFRARED,
    "nano-visible": NANO_VISIBLE,
    "search-visible": SEARCH_VISIBLE,
}
_EPOCHS = 300


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise SettingError(f"unknown recipe '{name}'; choose from {', '.join(RECIPES)}")
    return RECIPES[name]


def apply_paper_schedule(recipe: Recipe, image_count: int) -> Recipe:
    """300 epochs of 640 x 640 mosaics in batches of 16, as the G-YOLO paper trains."""
    return replace(
        recipe,
        steps=_EPOCHS * -(-image_count // 16),
        batch=16,
        crop=640,
        closing_batch=16,
        closing_crop=640,
        mosaic=0.8,
        learning_rate=recipe.learning_rate / 2,
        warmup_steps=500,
        ema_decay=0.9995,
    )
