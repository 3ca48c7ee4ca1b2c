import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.core.boxes import compute_ious
from uav_detector.core.checksum import embed_checksum
from uav_detector.core.errors import BackendError, ModelError
from uav_detector.core.model_files import WEIGHT_BITS_KEY, WEIGHTS, find_model, list_shipped_models
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.inference.backends import onnx_backend
from uav_detector.inference.backends.agreement import check_agreement
from uav_detector.inference.backends.gpu import list_gpus
from uav_detector.inference.backends.selection import (
    get_gpu_checks,
    open_fastest,
    open_first_usable,
)
from uav_detector.inference.backends.upgrading import UpgradingBackend
from uav_detector.inference.resizing import pad_to_stride

from support.released import RELEASED_MODEL, read_released_frame

G_YOLO = WEIGHTS / "g-yolo.onnx"
MODELS = [*list_shipped_models(), pytest.param(RELEASED_MODEL, id="released")]


@pytest.fixture
def torch_cpu():
    pytest.importorskip("torch")
    from uav_detector.inference.backends.torch_backend import TorchCpuBackend

    return TorchCpuBackend


@pytest.mark.parametrize("name", MODELS)
def test_the_two_backends_agree(name, torch_cpu):
    files = find_model(name)
    frame = pad_to_stride(to_model_input(draw_probe_frame()[:480], files.card.channels))
    torch_outputs = torch_cpu(files.safetensors)(frame)
    onnx_outputs = onnx_backend.OnnxCpuBackend(files.onnx)(frame)
    assert np.abs(torch_outputs[0] - onnx_outputs[0]).max() < 0.02
    assert np.abs(torch_outputs[1] - onnx_outputs[1]).max() < 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_half_precision_passes_the_start_up_check(name, torch_cpu):
    files = find_model(name)
    half = torch_cpu(files.safetensors, half=True)
    check_agreement(half, onnx_backend.OnnxCpuBackend(files.onnx), files.card, 256)
    assert half.identity.precision == "fp16"


@pytest.mark.parametrize("factor", [1.5, 1e6])
def test_a_backend_that_disagrees_is_skipped(torch_cpu, factor, caplog):
    reference, faulty = (
        onnx_backend.OnnxCpuBackend(G_YOLO),
        torch_cpu(WEIGHTS / "g-yolo.safetensors", half=True),
    )
    faulty._model.network.body.stem.conv.weight.mul_(factor)

    def open_faulty():
        check_agreement(faulty, reference, find_model(G_YOLO).card, 256)
        return faulty

    assert open_first_usable([open_faulty, lambda: reference]) is reference
    assert "disagrees with FP32" in caplog.text


def test_the_fastest_usable_backend_is_selected():
    frame = np.zeros((160, 160, 1), np.uint8)
    fast = onnx_backend.OnnxCpuBackend(find_model(RELEASED_MODEL).onnx, threads=1)
    slow = onnx_backend.OnnxCpuBackend(find_model("search-infrared").onnx, threads=1)

    def open_missing():
        raise BackendError("not installed")

    assert open_fastest([lambda: slow, open_missing, lambda: fast], frame) is fast
    with pytest.raises(BackendError, match="not installed"):
        open_fastest([open_missing], frame)


@pytest.mark.skipif(bool(list_gpus()), reason="needs a machine without a GPU")
def test_a_gpu_provider_never_falls_back_to_the_cpu():
    with pytest.raises(BackendError, match="no GPU backend can run"):
        open_first_usable([lambda: onnx_backend.OnnxCudaBackend(G_YOLO, 0)(draw_probe_frame())])


@pytest.mark.gpu
@pytest.mark.skipif(not list_gpus(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("name", MODELS)
def test_the_gpu_agrees_with_the_cpu_at_several_sizes(name):
    gpu, cpu = Detector(name, device="cuda"), Detector(name, device="cpu", precision="fp32")
    for size in (640, 320, 256, 448, 512, 640):
        check_agreement(gpu.forward, cpu.forward, gpu.card, size)
    assert gpu.identity.device != "cpu"


@pytest.mark.skipif(bool(list_gpus()), reason="needs a machine without a GPU")
def test_no_gpu_check_passes_without_running_a_frame(capfd):
    for check in get_gpu_checks(find_model(RELEASED_MODEL)).values():
        with pytest.raises((BackendError, RuntimeError, AssertionError)):
            check()
    assert not capfd.readouterr().out


@pytest.mark.parametrize(
    ("outcome", "upgraded"), [("succeed", True), ("fail", False), ("close", False)]
)
def test_detection_continues_during_a_build(outcome, upgraded):
    first, replacement = (
        onnx_backend.OnnxCpuBackend(G_YOLO),
        onnx_backend.OnnxCpuBackend(G_YOLO),
    )
    replacement.identity = replacement.identity._replace(device="tensorrt:0")
    program = "import sys; sys.exit(input() != 'succeed')"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as build:
        backend = UpgradingBackend(first, build, lambda: replacement)
        assert backend(pad_to_stride(draw_probe_frame()))[1].max() > 0.5
        assert backend.identity == first.identity
        backend.close() if outcome == "close" else build.communicate(outcome.encode())
        backend.waiter.join(10)
        assert build.poll() is not None
    assert (backend.identity.device == "tensorrt:0") == upgraded


@pytest.mark.gpu
@pytest.mark.skipif(not list_gpus(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("min_score", [1e-9, 0.05, 1.0])
def test_the_gpu_returns_every_passing_cell(min_score):
    gpu = Detector(RELEASED_MODEL, backend="torch", device="cuda").forward
    frame = pad_to_stride(draw_probe_frame())
    frames = np.stack([frame, frame[::-1]])
    for all_cells, passing in zip(
        gpu.run_batch(frames), gpu.run_batch(frames, min_score), strict=True
    ):
        expected, actual = (np.vstack(x)[:, x[1].max(0) >= min_score] for x in (all_cells, passing))
        assert np.array_equal(actual, expected)


@pytest.mark.gpu
@pytest.mark.skipif(not list_gpus(), reason="needs an NVIDIA GPU")
def test_concurrent_gpu_frames_do_not_share_outputs():
    gpu = Detector(RELEASED_MODEL, backend="torch", device="cuda").forward
    frames = [pad_to_stride(np.roll(draw_probe_frame(), 50 * shift, 1)) for shift in range(4)]
    single_outputs = [np.vstack(gpu(frame, 0.05)) for frame in frames]
    assert not np.array_equal(single_outputs[0], single_outputs[1])
    for pending, expected in zip(
        [gpu.begin_inference(frame, 0.05) for frame in frames], single_outputs, strict=True
    ):
        assert np.array_equal(np.vstack(pending()), expected)


@pytest.mark.gpu
@pytest.mark.skipif(not list_gpus(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("name", [RELEASED_MODEL, G_YOLO], ids=["released", "g-yolo"])
def test_gpu_threads_match_the_cpu_on_frames_of_many_sizes(name):
    gpu, cpu = Detector(name, device="cuda"), Detector(name, device="cpu", precision="fp32")
    tile = read_released_frame()
    frames = [np.tile(tile, (n, n))[: 400 * n + 30 * n**2] for n in (1, 2, 3)] * 2
    with ThreadPoolExecutor(3) as pool:
        for detections, frame in zip(pool.map(gpu, frames), frames, strict=True):
            confident = cpu.with_filter(cpu.confidence + 0.05)(frame)
            assert (
                len(confident)
                and (compute_ious(confident.boxes, detections.boxes).max(1) > 0.7).all()
            )


def test_passing_cells_keep_their_order():
    torch = pytest.importorskip("torch")
    from uav_detector.inference.backends.torch_backend import select_passing_cells

    cells = torch.rand(2, 7, 5000, generator=torch.Generator().manual_seed(0))
    first, counts = select_passing_cells(cells, torch.tensor([0.95]))
    for frame_cells, kept, count in zip(cells, first, counts, strict=True):
        assert torch.equal(kept[:, :count], frame_cells[:, frame_cells[4:].amax(0) >= 0.95])


@pytest.mark.parametrize(
    ("flags", "seven_bits", "eight_bits"),
    [
        ("avx avx2 avx512_vnni", "int8", "int8"),
        ("avx avx2 avx_vnni", "int8", "int8"),
        ("avx avx2", "int8", "fp32"),
        ("sse4_2 avx", "fp32", "fp32"),
        ("fp asimd asimddp", "int8", "int8"),
        ("fp asimd", "fp32", "fp32"),
    ],
)
def test_int8_runs_only_where_it_is_exact_and_allowed(
    tmp_path, monkeypatch, flags, seven_bits, eight_bits
):
    monkeypatch.setattr("uav_detector.core.machine._read_cpuinfo", lambda: f"flags\t: {flags}\n")
    assert Detector(RELEASED_MODEL, device="cpu").identity.precision == seven_bits
    assert Detector(RELEASED_MODEL, device="cpu", precision="fp32").identity.precision == "fp32"

    # A file that does not state its width has 8-bit weights.
    files = find_model(RELEASED_MODEL)
    shutil.copy(files.onnx, tmp_path / "custom.onnx")
    shutil.copy(files.verifier.onnx, tmp_path / "custom.verifier.onnx")
    key = WEIGHT_BITS_KEY.encode()
    (tmp_path / "custom.int8.onnx").write_bytes(
        embed_checksum(files.int8.read_bytes().replace(key, key.upper()))
    )
    assert Detector(tmp_path / "custom.onnx", device="cpu").identity.precision == eight_bits


def test_a_processor_without_int8_leaves_that_file_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("uav_detector.core.machine._read_cpuinfo", lambda: "Features\t: fp asimd\n")
    shutil.copy(G_YOLO, tmp_path / "custom.onnx")
    (tmp_path / "custom.int8.onnx").write_bytes(b"truncated")
    assert Detector(tmp_path / "custom.onnx", device="cpu").identity.precision == "fp32"


def test_an_int8_file_of_another_model_is_ignored(tmp_path):
    shutil.copy(G_YOLO, tmp_path / "custom.onnx")
    shutil.copy(find_model(RELEASED_MODEL).int8, tmp_path / "custom.int8.onnx")
    assert Detector(tmp_path / "custom.onnx", device="cpu").identity.precision == "fp32"
    with pytest.raises(ModelError, match=r"name custom\.onnx instead"):
        Detector(tmp_path / "custom.int8.onnx")


def test_batched_outputs_equal_single_frame_outputs():
    backend, frame = (
        Detector(RELEASED_MODEL, device="cpu").forward,
        pad_to_stride(draw_probe_frame()),
    )
    frames = np.stack([frame, frame[::-1]])
    for cells, single_outputs in zip(backend.run_batch(frames), map(backend, frames), strict=True):
        assert np.vstack(cells) == pytest.approx(np.vstack(single_outputs), abs=1e-3)
