"""--overwrite replaces an earlier result, and nothing else."""

import pytest

from uav_detector import UavDetectorError
from uav_detector.core.outputs import OutputDirectory, OutputFiles

NAMES = ("a.txt", "pictures")


def write(directory, overwrite=True, files=("a.txt", "pictures/sub/b.jpg")):
    with OutputDirectory(directory, NAMES, overwrite) as out:
        for name in files:
            out.file(name).write_text("ours")


def read_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_previous_result_is_replaced_only_with_overwrite(tmp_path):
    write(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UavDetectorError, match="add --overwrite"):
        write(tmp_path, overwrite=False)
    write(tmp_path, files=["a.txt"])
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"a.txt", "notes.txt"}


@pytest.mark.parametrize("earlier", [True, False])
@pytest.mark.parametrize(
    "name", ["a.txt", "pictures/mine.jpg", "pictures/sub/b.jpg", "pictures/.x"]
)
def test_an_unrecorded_or_modified_file_is_preserved(tmp_path, name, earlier):
    if earlier:
        write(tmp_path)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = read_contents(tmp_path)
    with pytest.raises(UavDetectorError, match="never replaced"):
        write(tmp_path)
    assert read_contents(tmp_path) == before


def test_nothing_is_removed_or_written_through_a_link(tmp_path):
    write(tmp_path / "other")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "pictures").symlink_to(tmp_path / "other" / "pictures")
    with pytest.raises(UavDetectorError, match="never replaced"):
        write(tmp_path / "out")


def test_a_killed_runs_files_can_be_replaced(tmp_path):
    OutputFiles(tmp_path).file("pictures/half.jpg").write_text("ha")
    write(tmp_path)
    assert not (tmp_path / "pictures" / "half.jpg").exists()


def test_a_failed_overwrite_keeps_the_previous_result(tmp_path):
    write(tmp_path)
    before = read_contents(tmp_path)
    with pytest.raises(OSError), OutputDirectory(tmp_path, NAMES, True) as out:
        out.file("a.txt").write_text("new")
        raise OSError
    assert read_contents(tmp_path) == before


def test_a_result_that_is_the_next_input_stays(tmp_path):
    write(tmp_path)
    with pytest.raises(UavDetectorError, match="would replace"):
        OutputDirectory(tmp_path, NAMES, True, [tmp_path / "pictures" / "sub"])
