"""The networks, by architecture name."""

from uav_detector.core.card import VERIFIER
from uav_detector.core.errors import ModelError
from uav_detector.models import convnext, g_yolo, l_yolo, nano, resnet, verifier
from uav_detector.models.network import Network


def build_network(architecture: str, channels: int, classes: int) -> Network:
    """`architecture` is a paper's model, or its baseline with switches, such as
    yolov8n+ghost+se."""
    base, *switches = architecture.split("+")
    if architecture == "g-yolo":
        return g_yolo.build_g_yolo(channels, classes)
    if architecture == "l-yolo":
        return l_yolo.build_l_yolo(channels, classes)
    if architecture == resnet.ARCHITECTURE:
        return resnet.build_resnet18(channels, classes)
    if architecture in convnext.ARCHITECTURES:
        return convnext.build_convnext_tiny(channels, classes, convnext.ARCHITECTURES[architecture])
    if architecture == VERIFIER:
        return verifier.build_verifier(channels, classes)
    if architecture in nano.CONFIGS:
        return nano.build_nano(channels, classes, nano.CONFIGS[architecture])
    if base == "yolov8n" and set(switches) <= set(g_yolo.SWITCHES):
        return g_yolo.build_g_yolo(channels, classes, switches)
    if base == "yolov5s" and set(switches) <= set(l_yolo.SWITCHES):
        return l_yolo.build_l_yolo(channels, classes, switches)
    raise ModelError(f"architecture '{architecture}' is unknown to this version of uav_detector")
