import platform
from pathlib import Path

import pytest

from uav_detector.core import machine


@pytest.mark.parametrize(
    ("system", "architecture", "cpuinfo"),
    [("Darwin", "arm64", ""), ("Linux", "aarch64", "Features : fp asimd asimddp")],
)
def test_arm_dot_product_allows_8_bit_weights(monkeypatch, system, architecture, cpuinfo):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: architecture)
    monkeypatch.setattr(machine, "_read_cpuinfo", lambda: cpuinfo)
    assert machine.get_max_int8_weight_bits() == 8


def test_avx2_is_detected_without_proc_cpuinfo(monkeypatch):
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    monkeypatch.setattr(machine, "_read_cpuinfo", lambda: "")
    assert machine.get_max_int8_weight_bits() == (7 if has_avx2 else 0)
