import os
import subprocess
import sys
from importlib.metadata import Distribution
from xml.etree import ElementTree

import pytest
from packaging.specifiers import SpecifierSet

from uav_detector import __version__
from uav_detector.core.model_files import find_model

from support.source import ROOT, copy_source

MAX_PACKAGE_BYTES = 100_000_000


def test_versions_agree():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == __version__
    assert f'version="{__version__}"' in (ROOT / "setup.py").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["wheel", "git"])
def test_pip_installs_a_command_that_runs_anywhere(tmp_path, method):
    source, site = copy_source(tmp_path / "source"), tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if method == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        # Weights are most of the bytes, and barely compress.
        settings = ["user.name=test", "user.email=test@example.com", "core.compression=0"]
        git = ["git", *(word for setting in settings for word in ("-c", setting))]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
            subprocess.run([*git, *step], cwd=source, check=True)
        requirement = f"git+{source.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", site, requirement], check=True)

    distribution = Distribution.at(next(site.glob("*.dist-info")))
    assert not [
        line for line in distribution.requires if line.startswith("torch") and "extra" not in line
    ]
    supported = SpecifierSet(distribution.metadata["Requires-Python"])
    minor_versions = [minor for minor in range(30) if f"3.{minor}.0" in supported]
    assert minor_versions[0] == 10
    assert f"3.{minor_versions[-1]}" == (ROOT / ".python-version").read_text().strip()
    assert sum(path.stat().st_size for path in site.rglob("*")) < MAX_PACKAGE_BYTES
    for path in ROOT.glob("uav_detector/*/templates/*"):
        assert (site / path.relative_to(ROOT)).exists()
    assert (site / "uav_detector/candidates/ranking.json").exists()
    assert (site / "uav_detector/datasets/public/pop_pseudo_labels.csv.xz").exists()
    assert (site / "uav_detector/inference/backends/square.onnx").exists()
    info = subprocess.run(
        [site / "bin/uav-detector", "info", "visible"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert find_model("visible").card.name in info.stdout
    assert {path.name for path in (site / "uav_detector/weights").iterdir()} == {
        path.name for path in (ROOT / "uav_detector/weights").iterdir()
    }
