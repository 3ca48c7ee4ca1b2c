"""Our whole call beside YOLO26n's network alone, and a large photo beside SAHI, interleaved.

Usage: python benchmarks/peers.py HIT_UAV VISDRONE PHOTO PEER_PYTHON

PHOTO is a drone's JPEG with its telemetry.

PEER_PYTHON is the interpreter of an environment of its own, with ultralytics, onnx, onnxruntime,
onnxslim, openvino, nncf and sahi. ultralytics is AGPL and is never imported here, and it runs
without a network. Its weights are random, which take the same time as trained ones.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from timing import time_calls

from uav_detector import Detector
from uav_detector.core.machine import count_usable_cores, get_processor_name
from uav_detector.datasets.loading import load_dataset
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.files import read_image
from uav_detector.inference.settings import DetectorSettings
from uav_detector.replay.detect_job import detect_photo
from uav_detector.replay.model_selection import ModelSelector
from uav_detector.speed.throughput import create_network_input

IDLE_SECONDS = 0.05  # for the last runner's threads to stop spinning
WARM_UP_SECONDS = 8  # until OpenVINO has compiled each pyramid level's shape


def create_timer(function, inputs):
    return lambda indices: time_calls(function, [inputs[index % len(inputs)] for index in indices])


def read_response(server):
    """Skips the lines that the peer's libraries print."""
    return json.loads(next(line for line in server.stdout if line.startswith("response "))[9:])


def send_request(server, variant, indices):
    print(json.dumps([variant, indices]), file=server.stdin, flush=True)
    return read_response(server)


def compare_runners(runners, inputs, classes, python, directory, round_count, frames_per_round):
    np.save(directory / "inputs.npy", [to_model_input(image.squeeze(), 3) for image in inputs])
    script = Path(__file__).resolve().with_name("peer_server.py")
    server_arguments = map(str, (count_usable_cores(), classes, *inputs[0].shape[:2]))
    command = ["unshare", "--map-root-user", "--net", python, script, *server_arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    times = defaultdict(list)
    with subprocess.Popen(command, cwd=directory, **pipes) as server:
        variants = read_response(server)
        runners |= {
            f"YOLO26n, {variant}": partial(send_request, server, variant) for variant in variants
        }
        for round_index in range(round_count):
            for name, run in runners.items():
                time.sleep(IDLE_SECONDS)
                times[name] += run(
                    [round_index * frames_per_round + i for i in range(frames_per_round)]
                )[1:]
    for name, values in times.items():
        print(f"{name}: {np.median(values):.1f} ms", flush=True)


def benchmark_frames(models, data, shape, python, directory):
    images = (read_image(sample.path) for sample in load_dataset(data, "val").samples)
    images, runners = [image for image in images if image.shape[:2] == shape][:30], {}
    for name in models:
        for backend in ("onnxruntime", "auto"):
            detector = Detector(name, backend=backend, device="cpu")
            deadline = time.monotonic() + WARM_UP_SECONDS * (backend == "auto")
            while time.monotonic() < deadline:
                time_calls(detector, images)
            runners[f"{name}, {detector.identity}"] = create_timer(detector, images)
    inputs = [create_network_input(detector, image) for image in images]
    compare_runners(runners, inputs, len(detector.class_names), python, directory, 3, 11)


def benchmark_photo(source, python, directory):
    image, path = read_image(source), Path(shutil.copy(source, directory / "photo.jpg"))
    runners, detector = {}, Detector("visible", device="cpu")
    for backend in ("onnxruntime", "auto"):
        selector = ModelSelector(DetectorSettings("visible", backend=backend, device="cpu"))
        name = f"{image.shape[1]} x {image.shape[0]}, file to boxes, {backend}"
        runners[name] = create_timer(lambda path, s=selector: detect_photo(path, s), [path])
    tiles = [image[: detector.size, : detector.size]] * 2
    compare_runners(runners, tiles, len(detector.class_names), python, directory, 3, 4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("hit_uav", "visdrone", "photo", "python"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    print(f"{count_usable_cores()} cores of {get_processor_name()}")
    for run in (
        partial(benchmark_frames, ("nano-infrared",), arguments.hit_uav, (512, 640)),
        partial(benchmark_frames, ("nano-visible",), arguments.visdrone, (765, 1360)),
        partial(benchmark_photo, arguments.photo),
    ):
        with tempfile.TemporaryDirectory() as directory:
            run(arguments.python.absolute(), Path(directory))


if __name__ == "__main__":
    main()
