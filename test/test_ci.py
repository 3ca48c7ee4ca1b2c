import shutil
import subprocess

import pytest

from support.skips import find_unexpected_skips
from support.source import ROOT


def test_only_listed_skips_are_allowed():
    reasons = ["Skipped: needs an NVIDIA GPU", "could not import 'cv_bridge': x", "Skipped: flaky"]
    assert find_unexpected_skips(reasons, ()) == ["Skipped: flaky"]
    no_torch = ["could not import 'torch': No module"]
    assert find_unexpected_skips(no_torch, ()) == no_torch
    assert not find_unexpected_skips(no_torch, ["torch"])


@pytest.mark.parametrize(
    "reason",
    [
        "needs Hugging Face",
        "needs chromedriver",
        "mediamtx is not installed",
        "could not import 'onnxruntime'",
    ],
)
def test_a_skip_for_an_installable_dependency_is_unexpected(reason):
    assert find_unexpected_skips([reason], ["onnx"]) == [reason]


def test_a_python_that_neither_runs_nor_can_be_installed_is_an_error(tmp_path):
    (tmp_path / "python3.10").symlink_to(shutil.which("false"))  # like an unselected pyenv shim
    process = subprocess.run(
        [shutil.which("bash"), ROOT / ".ci/find_program", "python3.10", "python=3.10"],
        cwd=tmp_path,
        env={"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith("error: python3.10 is required")
