"""Timing for the benchmarks. The peer's environment imports it too, without uav_detector."""

import time


def time_calls(function, inputs):
    """Milliseconds that `function` takes on each value."""
    times = []
    for value in inputs:
        start_time = time.perf_counter()
        function(value)
        times.append(1000 * (time.perf_counter() - start_time))
    return times
