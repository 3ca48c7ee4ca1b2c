"""`uav-detector benchmark`"""

import json as json_module
from pathlib import Path

from uav_detector.cli.terminal import print_table
from uav_detector.core.errors import SettingError
from uav_detector.core.machine import count_usable_cores, get_processor_name
from uav_detector.evaluation.summary import summarise_model
from uav_detector.imaging.compressed import decode_compressed
from uav_detector.imaging.files import encode_image, list_image_files
from uav_detector.inference.detector import Detector
from uav_detector.inference.settings import DetectorSettings
from uav_detector.sim.survey import Survey
from uav_detector.speed.latency import time_stages
from uav_detector.speed.throughput import (
    BATCH,
    create_network_input,
    measure_frame_rate,
    measure_peak_flops,
)


def run(
    detector: DetectorSettings, images: Path | None = None, frames: int = 200, json: bool = False
) -> None:
    """Time a model stage by stage.

    Args:
        images: A directory of images to time on; by default simulated frames of 640 x 512.
        frames: The number of frames to time.
        json: Print the results as JSON.
    """
    if frames < 1:
        raise SettingError(f"--frames must be at least 1, got {frames}")
    if images:
        encoded_images = [path.read_bytes() for path in list_image_files(images)[:frames]]
        if not encoded_images:
            raise SettingError(f"--images {images} contains no image files")
    else:
        survey = Survey()
        encoded_images = [
            encode_image(survey.render_sample(i).image)
            for i in range(min(frames, survey.frame_count))
        ]
    model = Detector.from_settings(detector)
    stage_times, gflops_per_second, peak_memory_mb = time_stages(model, encoded_images, frames)
    batch_frame_rate = measure_frame_rate(
        model, create_network_input(model, decode_compressed(encoded_images[0]))
    )
    peak_gflops = measure_peak_flops(model)
    machine = f"{model.threads or count_usable_cores()} cores of {get_processor_name()}"
    if json:
        results = {
            "model": summarise_model(model),
            "machine": machine,
            "ms": stage_times,
            "peak_memory_mb": peak_memory_mb,
            "gflops_per_second": round(gflops_per_second),
            "matrix_peak_gflops_per_second": peak_gflops and round(peak_gflops),
            "batch_16_frames_per_second": batch_frame_rate and round(batch_frame_rate, 1),
        }
        print(json_module.dumps(results, indent=2))
        return
    print(f"{model.card.name} with {model.identity}, on {machine}")
    print_table(
        ("stage", "p50 ms", "p99 ms"), ((stage, *ms.values()) for stage, ms in stage_times.items())
    )
    print(f"`detector` is the total from prepare to nms. Peak memory: {peak_memory_mb} MB.")
    if not model.card.gflops:  # the FLOPs of an imported network are not counted
        return
    utilisation = (
        f", {gflops_per_second / peak_gflops:.0%} of the {peak_gflops:.0f} of a floating-point "
        "matrix product"
        if peak_gflops
        else ""
    )
    print(f"The network runs at {gflops_per_second:.0f} GFLOP/s{utilisation}.")
    if batch_frame_rate:
        print(f"In batches of {BATCH}, it processes {batch_frame_rate:.0f} frames per second.")
    else:
        print("Batches are not timed above 1280 x 1024, to limit memory use.")
