import functools
import http.server
import json
import threading
import zipfile
from hashlib import sha256

import pytest

from uav_detector.core.errors import DatasetError
from uav_detector.datasets.loading import load_dataset, open_source
from uav_detector.datasets.problems import Problems
from uav_detector.datasets.public.download import compute_content_checksum
from uav_detector.datasets.public.visdrone import read_annotations


def test_hit_uav_has_the_papers_split(hit_uav):
    assert hit_uav.class_names == ("person", "vehicle", "bicycle")
    assert (len(hit_uav.samples), sum(len(s.labels.boxes) for s in hit_uav.samples)) == (287, 2453)


def test_a_missing_split_error_lists_the_available_splits(real_data):
    with pytest.raises(DatasetError, match="no 'test' split; it has: val"):
        load_dataset(real_data / "hit-uav" / "normal_json", "test")


def test_the_day_split_shares_no_day(tmp_path):
    (tmp_path / "normal_json" / "annotations").mkdir(parents=True)
    for split in ("train", "val", "test"):
        days = ("20201217", "20210115", "20210123")
        content = {
            "categories": [{"id": 0, "name": "Person"}],
            "images": [{"id": day, "filename": f"{day}.jpg", "date_captured": day} for day in days],
            "annotation": [
                {"image_id": day, "category_id": 0, "bbox": [0, 0, 5, 5]} for day in days
            ],
        }
        (tmp_path / "normal_json" / "annotations" / f"{split}.json").write_text(json.dumps(content))
    days_by_split = {
        split: [s.path.stem for s in open_source(tmp_path).read(f"day-{split}").samples]
        for split in ("train", "val", "test")
    }
    assert days_by_split == {
        "train": ["20201217"] * 3,
        "val": ["20210123"] * 3,
        "test": ["20210115"] * 3,
    }


def test_visdrone_validation_split_has_the_expected_counts(visdrone):
    assert (len(visdrone.samples), sum(len(s.labels.boxes) for s in visdrone.samples)) == (
        137,
        10_122,
    )


def test_visdrone_irregular_rows_are_parsed_or_reported(tmp_path):
    lines = [
        "1,2,3,4,1,4,0,0,",
        "9,9,5,0,1,4,0,0",
        "",
        "0;0;50.0;5e1;0;0;0;0",
        "5,5,5,5,0,11,0,0",
        "1,2,x",
    ]
    (tmp_path / "a.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    problems = Problems()
    labels = read_annotations(tmp_path / "a.txt", problems)
    assert (labels.boxes.tolist(), labels.class_ids.tolist()) == ([[1, 2, 4, 6]], [3])
    assert labels.ignored.tolist() == [[0, 0, 50, 50]]
    assert "a.txt:2" in problems.notes[0] and "a.txt:6" in problems.errors[0]


@pytest.fixture
def mirror(tmp_path):
    """The URL of a local server with an archive in HIT-UAV's layout, and the content checksum."""
    (tmp_path / "set" / "annotations").mkdir(parents=True)
    (tmp_path / "set" / "annotations" / "val.json").write_text("{}")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("repository/normal_json/annotations/val.json", "{}")
        archive.writestr("repository/rotate_json/other.json", "{}")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "all.zip").read_bytes()[:150])

    class SilentHandler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(SilentHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", compute_content_checksum(tmp_path, ["set"])
        server.shutdown()


def test_download_verifies_the_checksum_and_is_atomic(
    mirror, tmp_path, run, run_expecting_error, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (address, checksum), out = mirror, tmp_path / "out"
    command = ("data", "download", "hit-uav", "--out", out, "--url")
    assert "checksum" in run_expecting_error(*command, f"{address}/all.zip")
    assert "truncated" in run_expecting_error(*command, f"{address}/cut.zip")
    assert "404" in run_expecting_error(*command, f"{address}/none.zip")
    assert not list(out.iterdir())
    assert run(*command, f"{address}/all.zip", "--sha256", checksum)[0] == 0
    assert [p.relative_to(out).as_posix() for p in out.rglob("*.json")] == [
        "normal_json/annotations/val.json"
    ]
    assert run(*command, f"{address}/none.zip", "--sha256", checksum)[0] == 0  # already downloaded


def test_download_extracts_only_the_listed_directories(tmp_path, run):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name in ("Test Samples/a.png", "Test Labels/a.txt", "other/b.png"):
            archive.writestr(f"repository/{name}", name)
    files = (("a.png", b"Test Samples/a.png"), ("a.txt", b"Test Labels/a.txt"))
    checksum = sha256(b"".join(name.encode() + sha256(data).digest() for name, data in files))
    options = ("--url", (tmp_path / "all.zip").as_uri(), "--sha256", checksum.hexdigest())
    status, output, _ = run("data", "download", "manipal", "--out", tmp_path / "out", *options)
    assert status == 0 and "research only" in output
    extracted = {
        path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.glob("out/**/*.*")
    }
    assert extracted == {"classes.txt", "images/a.png", "labels/a.txt"}
