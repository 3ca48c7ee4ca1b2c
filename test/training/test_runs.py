import gc
import json
import lzma
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from uav_detector import Detector
from uav_detector.core.model_files import WEIGHTS, read_card, read_safetensors_metadata
from uav_detector.datasets.loading import load_dataset
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.imaging.files import read_image
from uav_detector.models.storage import load_network, save_network
from uav_detector.training.checkpoint import read_state, save_checkpoint
from uav_detector.training.config import TrainConfig
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.loop import BEST, CHECKPOINT, LAST, run_training
from uav_detector.training.recipes import G_YOLO, L_YOLO, NANO_INFRARED, adapt_for_refining
from uav_detector.training.run_lock import lock_run_directory

from support.samples import write_yolo_set

pytestmark = pytest.mark.slow
SMALL_RUN_OPTIONS = ("--batch", "2", "--crop", "64", "--size", "256", "--device", "cpu")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_yolo_set(tmp_path_factory.mktemp("set") / "flights")


def build_command(data, out, *extra_arguments):
    return [
        "train",
        "g-yolo",
        "--data",
        str(data),
        "--out",
        str(out),
        *SMALL_RUN_OPTIONS,
        *map(str, extra_arguments),
    ]


def create_config(data, out, recipe, **options):
    recipe = replace(recipe, batch=2, crop=64, closing_batch=2, closing_crop=64, size=256)
    training, validation = (
        Part.from_dataset(load_dataset(data, split)) for split in ("train", "val")
    )
    return TrainConfig(
        recipe, DatasetMix.from_parts([training]), (validation,), out, device="cpu", **options
    )


def have_equal_checkpoints(first, second):
    a, b = (load_file(directory / CHECKPOINT) for directory in (first, second))
    return all(torch.equal(a[name], b[name]) for name in a)


def test_a_run_releases_the_frames_of_the_previous_run(data, tmp_path):
    store_counts = []

    def count_frame_stores(_):
        store_counts.append(sum(type(instance) is FrameStore for instance in gc.get_objects()))

    gc.disable()  # a long run allocates too few objects to trigger a full collection
    try:
        for name in "ab":
            run_training(
                create_config(data, tmp_path / name, NANO_INFRARED, steps=1), count_frame_stores
            )
    finally:
        gc.enable()
    assert store_counts == [1, 1]


def test_a_killed_run_resumes_to_the_same_result(data, tmp_path, run, run_expecting_error):
    interrupted, uninterrupted = tmp_path / "interrupted", tmp_path / "uninterrupted"
    arguments = build_command(data, interrupted, "--steps", 24)
    command = [sys.executable, "-m", "uav_detector", *arguments, "--checkpoint-seconds", "0"]
    with subprocess.Popen(command) as process:
        while not (
            (interrupted / CHECKPOINT).exists() and read_state(interrupted / CHECKPOINT).step >= 4
        ):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGSTOP)
        try:
            assert "another process is training" in run_expecting_error(*arguments)
        finally:
            process.kill()
    assert read_state(interrupted / CHECKPOINT).step < 24
    assert run(*arguments)[0] == run(*build_command(data, uninterrupted, "--steps", 24))[0] == 0
    assert have_equal_checkpoints(interrupted, uninterrupted)
    assert {"config.json", "log.csv", "curves.png", "batch.jpg", BEST} < {
        p.name for p in uninterrupted.iterdir()
    }
    assert "differs in seed" in run_expecting_error(*arguments, "--seed", 1)


def create_interrupt_callback(step):
    def interrupt_at_step(state):
        if state.step == step:
            raise KeyboardInterrupt

    return interrupt_at_step


@pytest.mark.parametrize("step", [4, 6])  # at a mining pass, and between two
def test_a_refining_run_resumes_to_the_same_result(tmp_path, monkeypatch, step):
    monkeypatch.setattr("uav_detector.training.hard_examples._TRAINED_PIXELS", {"cpu": 0.084})
    shipped = WEIGHTS / "nano-infrared.safetensors"
    data = write_yolo_set(tmp_path / "set", names=("vehicle", "person"))  # swapped classes
    recipe = replace(adapt_for_refining(NANO_INFRARED), learning_rate=1e-4)
    interrupted, uninterrupted = (
        create_config(data, tmp_path / name, recipe, steps=10, initial=shipped)
        for name in ("interrupted", "uninterrupted")
    )
    with pytest.raises(KeyboardInterrupt):
        run_training(replace(interrupted, checkpoint_seconds=0), create_interrupt_callback(step))
    earlier_examples = read_state(interrupted.out / CHECKPOINT).hard_examples
    assert (
        run_training(interrupted).hard_examples
        == run_training(uninterrupted).hard_examples
        != earlier_examples
    )
    assert have_equal_checkpoints(interrupted.out, uninterrupted.out)


@pytest.mark.parametrize(
    ("version", "recipe", "architecture"),
    [
        (1, "g-yolo", "g-yolo"),
        (2, "nano-infrared", "nano-infrared"),
        (3, "g-yolo --weights g-yolo --refine", "g-yolo"),
    ],
)
def test_a_released_checkpoint_resumes(data, tmp_path, run, version, recipe, architecture):
    stored = Path(__file__).parents[1] / "released" / f"checkpoint-{version}.safetensors.xz"
    path = tmp_path / CHECKPOINT
    path.write_bytes(lzma.decompress(stored.read_bytes()))
    assert f'"format_version": {version}' in read_safetensors_metadata(path).popitem()[1]
    before = read_state(path)
    assert (
        run("train", *recipe.split(), "--data", data, "--out", tmp_path, *SMALL_RUN_OPTIONS)[0] == 0
    )
    after, card = read_state(path), read_card(tmp_path / BEST)
    assert (before.step, after.step) == (2, 4) and after.hard_examples == before.hard_examples
    assert card.architecture == architecture and ("CC-BY-4.0" in card.licence) == (version == 3)
    # The stored weights are zero, which those of a restarted run would not be.
    assert not any(t.any() for name, t in load_file(tmp_path / BEST).items() if "stem.conv" in name)


def test_a_run_resumes_with_a_loss_term_that_its_checkpoint_lacks(data, tmp_path):
    interrupted = create_config(data, tmp_path, NANO_INFRARED, steps=3)
    with pytest.raises(KeyboardInterrupt):
        run_training(replace(interrupted, checkpoint_seconds=0), create_interrupt_callback(2))
    state = read_state(tmp_path / CHECKPOINT)
    state.unlogged = [{"box": 100.0}] * 2
    save_checkpoint(tmp_path / CHECKPOINT, state, load_file(tmp_path / CHECKPOINT))
    row = run_training(interrupted).log[-1]
    assert row["loss_box"] == pytest.approx(200 / 3, abs=2) and row["loss_class"] > 0


def test_a_resumed_run_credits_its_initial_weights(data, tmp_path):
    initial = tmp_path / "first.safetensors"
    network, card = load_network(WEIGHTS / "nano-infrared.safetensors")
    save_network(initial, network, replace(card, licence="First terms", training={"steps": 7}))
    interrupted = create_config(data, tmp_path / "run", NANO_INFRARED, steps=4, initial=initial)
    with pytest.raises(KeyboardInterrupt):
        run_training(replace(interrupted, checkpoint_seconds=0), create_interrupt_callback(2))
    save_network(initial, network, card)
    run_training(interrupted)
    result = read_card(interrupted.out / LAST)
    assert "First terms" in result.licence and result.training["continued_from"]["steps"] == 7


@pytest.mark.parametrize(
    ("options", "steps"), [((), 2000), (("--refine",), 15_000), (("--full-length",), 20_000)]
)
def test_fine_tuning_options_set_the_default_step_count(data, tmp_path, run, options, steps):
    assert (
        run(*build_command(data, tmp_path, "--steps", 1, "--weights", "g-yolo", *options))[0] == 0
    )
    assert read_state(tmp_path / CHECKPOINT).settings["recipe"]["steps"] == steps


def test_refining_needs_weights(data, tmp_path, run_expecting_error):
    assert "--refine needs --weights" in run_expecting_error(
        *build_command(data, tmp_path, "--refine")
    )


def test_a_time_budget_becomes_a_stored_step_count(data, tmp_path, run):
    assert run(*build_command(data, tmp_path, "--minutes", 0.06))[0] == 0
    state = read_state(tmp_path / CHECKPOINT)
    assert state.step == state.steps == json.loads((tmp_path / "config.json").read_text())["steps"]
    assert run(*build_command(data, tmp_path, "--minutes", 5))[0] == 0
    assert read_state(tmp_path / CHECKPOINT) == state


def test_a_non_finite_loss_stops_with_the_cause(data, tmp_path, run_expecting_error):
    assert "became nan" in run_expecting_error(
        *build_command(data, tmp_path, "--steps", 30, "--learning-rate", 1e20)
    )


def test_two_processes_train_one_model(data, tmp_path, run):
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        port = str(probe_socket.getsockname()[1])
    options = ("--steps", 4, "--weights", "g-yolo", "--refine")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = ["--master-addr", "127.0.0.1", "--master-port", port, "-m", "uav_detector"]
    subprocess.run(
        [*torchrun, *local, *build_command(data, tmp_path / "two", *options)],
        check=True,
        timeout=200,
    )
    state = read_state(tmp_path / "two" / CHECKPOINT)
    assert (state.step, state.settings["processes"]) == (4, 2)
    run(*build_command(data, tmp_path / "one", *options))
    # Rank 0 has the same batches in both runs, so the difference comes from rank 1's gradients.
    one, two = (
        load_file(tmp_path / name / CHECKPOINT)["optimiser/body.stem.conv.weight.mean"]
        for name in ("one", "two")
    )
    assert (one - two).norm() > 0.1 * one.norm()


@pytest.mark.parametrize(
    ("recipe", "name", "class_id", "layer", "offset"),
    [
        (G_YOLO, "vehicle", 1, "head.labels.0.2.weight", 0),
        (L_YOLO, "car", 3, "head.outputs.0.weight", 5),
        (NANO_INFRARED, "vehicle", 1, "head.output.weight", 4),
    ],
)
def test_fine_tuning_keeps_known_classes_and_licences(
    tmp_path, recipe, name, class_id, layer, offset
):
    data, shipped = (
        write_yolo_set(tmp_path / "set", 5, (name, "walker")),
        WEIGHTS / f"{recipe.name}.safetensors",
    )
    run_training(
        create_config(data, tmp_path, replace(recipe, learning_rate=0), steps=1, initial=shipped)
    )
    old, new = (load_network(path)[0].state_dict() for path in (shipped, tmp_path / BEST))
    assert torch.equal(new[layer][offset], old[layer][offset + class_id])
    card, origin = read_card(tmp_path / BEST), read_card(shipped)
    assert (
        card.classes == (name, "walker")
        and card.notice == origin.notice
        and origin.licence in card.licence
    )


def test_start_share_averages_the_result_with_the_initial_weights(data, tmp_path):
    shipped, results = WEIGHTS / "g-yolo.safetensors", []
    for share in (0.0, 0.25):
        out = tmp_path / str(share)
        run_training(
            create_config(data, out, replace(G_YOLO, start_share=share), steps=2, initial=shipped)
        )
        results.append(load_file(out / LAST)["body.stem.conv.weight"])
    first = load_file(shipped)["body.stem.conv.weight"]
    assert not torch.equal(results[0], first)
    assert torch.allclose(results[1], 0.75 * results[0] + 0.25 * first, atol=1e-6)


def test_fine_tuning_uses_the_architecture_of_its_weights(data, tmp_path, run):
    assert run(*build_command(data, tmp_path, "--steps", 1, "--weights", "visible"))[0] == 0
    card = read_card(tmp_path / BEST)
    assert (card.architecture, card.channels) == ("nano-visible", 3)


def test_l_yolo_trains_with_anchors_from_the_data(data, tmp_path):
    run_training(create_config(data, tmp_path, L_YOLO, steps=2))
    anchors = load_file(tmp_path / BEST)["head.anchors"].view(-1, 2).round()
    assert {tuple(row) for row in anchors.tolist()} == {(12, 22), (76, 34)}


def test_a_model_trained_on_raw_images_with_new_classes_runs_in_the_node(tmp_path, run):
    data = write_yolo_set(tmp_path / "set", raw=True)
    status, output, _ = run("data", "check", data)
    assert status == 0 and "walker" in output
    options = ("--weights", "infrared", "--steps", 120, "--batch", 4, "--crop", 128, "--size", 256)
    assert (
        run(
            "train",
            "nano-infrared",
            "--data",
            data,
            "--out",
            tmp_path / "run",
            "--name",
            "mine",
            *options,
        )[0]
        == 0
    )
    assert run("export", tmp_path / "run", "--out", tmp_path / "models")[0] == 0
    model, image = tmp_path / "models" / "mine.onnx", read_image(data / "images" / "1.png")
    assert set(Detector(model)(image).class_ids) == {0, 1}

    pytest.importorskip("rclpy")
    from support.ros import Rig

    with Rig(tmp_path) as rig:
        rig.start_node(model=model)
        message = rig.detect_image(rig.create_publisher(), image, "mono16")
    assert {d.results[0].hypothesis.class_id for d in message.detections} == {"walker", "truck"}


def test_reproduce_writes_measured_and_published_results(data, tmp_path, run, monkeypatch):
    monkeypatch.setattr("uav_detector.training.reproduction._ROUNDS", 1)
    # has another step count
    run_training(create_config(data, tmp_path / "yolov8n", G_YOLO, steps=1))
    arguments = ("--data", data, "--out", tmp_path, "--steps", 2, "--rows", "g-yolo-se", "g-yolo")
    with lock_run_directory(tmp_path / "g-yolo-se"):
        status, output, log = run("reproduce", "g-yolo", *arguments)
    assert "Training g-yolo, seed 0, for 2 steps (2 of 2)" in log and "Exporting yolov8n" in log
    skipped, table = output.split("\n", 1)
    assert "another process" in skipped and not (tmp_path / "g-yolo-se" / CHECKPOINT).exists()
    rows = [line.split(" | ") for line in table.splitlines() if line.startswith("| `")]
    assert status == 0 and len(rows) == 9
    assert rows[-1][1] == "0.85 (0.8)" and rows[-1][5] == "2" and not rows[0][5]
    assert rows[0][-1] == "(94.9) |" and not rows[-1][-1].startswith("(")
    assert (tmp_path / "plot.png").stat().st_size > 5000
    assert (tmp_path / "table.md").read_text() == table


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("recipe", [G_YOLO, L_YOLO, NANO_INFRARED])
def test_cuda_graph_steps_match_eager_steps(data, tmp_path, monkeypatch, recipe):
    def collect_box_losses(directory):
        small = create_config(
            data, tmp_path / directory, replace(recipe, synthetic_background=0), steps=100
        )
        small = replace(small, device="cuda", recipe=replace(small.recipe, batch=16, crop=128))
        return [row["loss_box"] for row in run_training(small).log]

    graphed = collect_box_losses("graphed")
    monkeypatch.setattr("uav_detector.training.trainer.GraphedStep", lambda step: step)
    assert graphed == pytest.approx(collect_box_losses("eager"), rel=0.15)
    assert graphed[-1] < 0.9 * graphed[0]
