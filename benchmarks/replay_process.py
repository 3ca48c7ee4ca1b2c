"""The time and memory of a whole `replay` command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from uav_detector.sightings.log import read_sightings


def time_replay(source, *options):
    """Run `replay` in a subprocess. Return its summary with `sighting_list` added, the elapsed
    seconds, and the peak memory in megabytes."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "uav_detector", "replay", source, "--out", out, *options]
        start_time = time.perf_counter()
        usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
        seconds = time.perf_counter() - start_time
        summary = json.loads(Path(out, "summary.json").read_text())
        summary["sighting_list"] = list(read_sightings(Path(out, "sightings.jsonl")))
    return summary, seconds, usage.ru_maxrss * 1024 / 1e6
