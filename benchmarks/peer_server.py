"""YOLO26n in each of its fast variants, timed on request. peers.py runs it in the peer's Python.

Usage: python peer_server.py THREADS CLASSES HEIGHT WIDTH, beside inputs.npy of network inputs
"""

import json
import sys
from pathlib import Path

import nncf
import numpy as np
import onnxruntime
import openvino
import yaml
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from timing import time_calls
from ultralytics import YOLO
from ultralytics.nn.tasks import yaml_model_load

threads, classes, height, width = map(int, sys.argv[1:])
Path("yolo26n-own.yaml").write_text(
    yaml.safe_dump({**yaml_model_load("yolo26n.yaml"), "nc": classes})
)
inputs = [image.transpose(2, 0, 1)[None] / np.float32(255) for image in np.load("inputs.npy")]
inputs = [np.ascontiguousarray(input) for input in inputs]


def export_peer(format_name):
    return YOLO("yolo26n-own.yaml").export(format=format_name, imgsz=(height, width), nms=False)


def compile_with_openvino(model, precision):
    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision}
    return core.compile_model(model, "CPU", options).create_infer_request().infer


options, core, export_directory = (
    onnxruntime.SessionOptions(),
    openvino.Core(),
    export_peer("openvino"),
)
options.intra_op_num_threads = threads
session = onnxruntime.InferenceSession(export_peer("onnx"), options)
graph = next(Path(export_directory).glob("*.xml"))
quantised = nncf.quantize(
    core.read_model(graph), nncf.Dataset(inputs[:2]), fast_bias_correction=True
)
variants = {
    "ONNX Runtime fp32": lambda image: session.run(None, {"images": image}),
    "OpenVINO fp32": compile_with_openvino(core.read_model(graph), "f32"),
    "OpenVINO int8": compile_with_openvino(quantised, "f32"),
}
if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
    variants["OpenVINO bf16"] = compile_with_openvino(core.read_model(graph), "bf16")
if Path("photo.jpg").exists():
    Path("int8_openvino_model").mkdir()
    openvino.save_model(quantised, "int8_openvino_model/model.xml")
    Path("int8_openvino_model/metadata.yaml").write_bytes(
        Path(export_directory, "metadata.yaml").read_bytes()
    )
    sliced = AutoDetectionModel.from_pretrained("ultralytics", "int8_openvino_model", device="cpu")
    variants = {
        "OpenVINO int8, in SAHI": lambda _: get_sliced_prediction(
            "photo.jpg", sliced, height, width, 0.15, 0.15, verbose=0
        )
    }
print("\nresponse", json.dumps(list(variants)), flush=True)
for line in sys.stdin:
    variant, indices = json.loads(line)
    times = time_calls(variants[variant], [inputs[index % len(inputs)] for index in indices])
    print("\nresponse", json.dumps(times), flush=True)
