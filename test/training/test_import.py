import json
import warnings

import cv2
import numpy as np
import onnx
import pytest
import torch

from uav_detector import Detector

from support.fake import FAKE


class RedBox(torch.nn.Module):
    """Detects the red region of an RGB image as the last class, in a third-party output layout."""

    def __init__(self, layout, classes):
        super().__init__()
        self.layout, self.classes = layout, classes

    def forward(self, images):
        red = (images[:, 0] - images[:, 2] > 0.5).float()
        spans = [red.amax(1), red.amax(2)]
        low = torch.stack([(span.cumsum(1) == 0).sum(1) for span in spans], 1).float()
        size = torch.stack([span.sum(1) for span in spans], 1)
        score = 0.9 * red.amax((1, 2))[:, None] + 0.01
        # A second class also exceeds the threshold, and the import must keep only the highest.
        scores = score * torch.tensor([0.5] * (self.classes - 1) + [1])
        centred, best = torch.cat([low + size / 2, size], 1), [score, 0 * score + self.classes - 1]
        row = {
            "v5": [centred, 0 * score + 0.95, scores / 0.95],
            "v8": [centred, scores],
            "26": [low, low + size, *best],
            "rt-detr": [centred / 320, scores],
            "rt-detr, best": [centred / 320, *best],
        }[self.layout]
        table = torch.cat(row, 1)[:, None] * torch.tensor([1.0] + [0] * 9)[:, None]
        return table.transpose(1, 2) if self.layout == "v8" else table


def export_test_model(
    path, layout="v8", classes=3, shape=(1, 3, 320, 320), dynamic=False, **metadata
):
    axes = {"images": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            RedBox(layout, classes),
            torch.zeros(shape),
            path,
            input_names=["images"],
            output_names=["boxes"],
            dynamic_axes=axes,
            opset_version=12,
            dynamo=False,
        )
    names = dict(enumerate(["dog", "car", "person"][-classes:]))
    model, properties = onnx.load(path), {"names": str(names), "imgsz": "[320, 320]"} | metadata
    onnx.helper.set_model_props(model, {key: value for key, value in properties.items() if value})
    onnx.save(model, path)
    return path


def draw_red_box(width, height, box):
    image = np.full((height, width, 3), 90, np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = (0, 0, 255)
    return image


@pytest.mark.parametrize("classes", [1, 2, 3])
@pytest.mark.parametrize("layout", ["v5", "v8", "26", "rt-detr", "rt-detr, best"])
def test_each_output_layout_decodes_to_frame_pixels(tmp_path, run, layout, classes):
    assert (
        run("import", export_test_model(tmp_path / "m.onnx", layout, classes), "--out", tmp_path)[0]
        == 0
    )
    detector, box = Detector(tmp_path / "m-imported.onnx"), [300, 48, 330, 120]
    detections = detector(draw_red_box(480, 240, box))
    assert detections.boxes.tolist() == [pytest.approx(box, abs=1)]
    assert detections.scores == pytest.approx([0.91])
    assert detector.class_names[detections.class_ids[0]] == "person"


@pytest.mark.parametrize("options", [{"dynamic": True}, {"shape": (1, 3, 192, 320)}])
@pytest.mark.parametrize("size", [(160, 100), (300, 500), (2000, 1500)])
def test_any_frame_size_is_letterboxed_or_tiled(tmp_path, run, options, size):
    run(
        "import", export_test_model(tmp_path / "m.onnx", **options), "--out", tmp_path / "ours.onnx"
    )
    box = [size[0] - 40, size[1] - 50, size[0] - 32, size[1] - 30]
    detections = Detector(tmp_path / "ours.onnx")(draw_red_box(*size, box))
    assert detections.boxes.tolist() == [pytest.approx(box, abs=2)]


def test_an_imported_model_keeps_its_licence_and_runs_in_each_command(tmp_path, run):
    source, imported = (
        export_test_model(tmp_path / "m.onnx", names="", license="AGPL-3.0"),
        tmp_path / "o.onnx",
    )
    run("import", source, "--out", imported, "--classes", "dog,", "cat", "walker")
    assert "licence: AGPL-3.0" in run("info", imported)[1]
    cv2.imwrite(str(tmp_path / "a.png"), draw_red_box(320, 240, [10, 20, 30, 60]))
    line = json.loads(run("detect", tmp_path / "a.png", "--model", imported)[1])
    assert line["detections"] == [{"class": "walker", "score": 0.91, "box": [10, 20, 30, 60]}]
    assert run("benchmark", "--model", imported, "--frames", 2)[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ""}, "--classes"),
        ({"names": "[" * 1000}, "--classes"),
        ({"names": str(list("abcdefgh"))}, "for 8 classes"),
        ({"layout": "v5", "names": str(list("abcd"))}, "for 4 classes"),
        ({"task": "pose"}, "the task 'pose'"),
        ({"shape": (4, 3, 320, 320)}, "batch size 1"),
        ({"shape": (1, 4, 320, 320)}, "must have one input of shape"),
        ({"dynamic": True, "imgsz": "[90000, 90000]"}, "4096], got 90000"),
    ],
)
def test_an_unsupported_model_is_rejected(tmp_path, run_expecting_error, options, message):
    assert message in run_expecting_error(
        "import", export_test_model(tmp_path / "m.onnx", **options), "--out", tmp_path
    )
    assert not (tmp_path / "m-imported.onnx").exists()


def test_import_never_overwrites_the_source_file(tmp_path, run_expecting_error):
    source = export_test_model(tmp_path / "m.onnx")
    before = source.read_bytes()
    assert "no model card" in run_expecting_error("import", source, "--out", source, "--overwrite")
    assert source.read_bytes() == before
    assert "already" in run_expecting_error("import", FAKE, "--out", tmp_path)
    source.write_bytes(before[:200])
    assert "truncated" in run_expecting_error("import", source, "--out", tmp_path)
