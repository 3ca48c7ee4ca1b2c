"""The TensorRT path, as far as it runs without a GPU."""

import sys
from types import SimpleNamespace
from unittest.mock import create_autospec

import numpy as np
import pytest
from polygraphy.backend import trt as polygraphy

from uav_detector import Detector
from uav_detector.core.card import VERIFIER_CROP_SIZE
from uav_detector.core.model_files import ModelFiles, find_model
from uav_detector.core.runtime import import_onnxruntime
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.inference.backends import engines, selection, tensorrt_backend
from uav_detector.inference.backends.engines import Engine
from uav_detector.inference.backends.gpu import Gpu, list_gpus
from uav_detector.inference.backends.onnx_backend import CPU, OnnxCpuBackend
from uav_detector.inference.backends.selection import open_with_engine

from support.fake import FAKE
from support.released import RELEASED_MODEL, read_released_frame

needs_no_gpu = pytest.mark.skipif(bool(list_gpus()), reason="needs a machine without a GPU")


def install_tensorrt(monkeypatch, version="10.3.0", gpu_name="Orin"):
    flags = SimpleNamespace(FP16=0) if version < "11" else SimpleNamespace()
    module = SimpleNamespace(__version__=version, BuilderFlag=flags)
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    for importer in (engines, selection):
        monkeypatch.setattr(importer, "list_gpus", lambda: (Gpu(gpu_name, "8.7", 12060),))


@pytest.fixture
def emulated_tensorrt(monkeypatch, tmp_path):
    """Polygraphy's classes with their real signatures. An engine is the folded graph, which ONNX
    Runtime runs. As in TensorRT, an input outside the profile fails, and buffers are reused."""
    names = ("CreateConfig", "NetworkFromOnnxBytes", "EngineBytesFromNetwork", "EngineFromBytes")
    loaders = {name: create_autospec(getattr(polygraphy, name)) for name in (*names, "TrtRunner")}
    api, profiles = SimpleNamespace(**loaders, Profile=polygraphy.Profile), {}

    def build_engine(network, config):
        profiles[network] = api.CreateConfig.call_args.kwargs["profiles"][0]["frames"]
        return lambda: network

    def create_runner(engine):
        session = import_onnxruntime().InferenceSession(engine, providers=[CPU])
        runner, outputs = create_autospec(polygraphy.TrtRunner, instance=True), {}

        def infer(feed_dict, check_inputs):
            shape, profile = np.array(feed_dict["frames"].shape), profiles[engine]
            assert (profile.min <= shape).all() and (shape <= profile.max).all()
            for buffer in outputs.values():
                buffer.fill(np.nan)
            outputs.update(zip(("boxes", "scores"), session.run(None, feed_dict), strict=True))
            return outputs

        runner.infer.side_effect = infer
        return runner

    api.NetworkFromOnnxBytes.side_effect = api.EngineFromBytes.side_effect = lambda graph: graph
    api.EngineBytesFromNetwork.side_effect, api.TrtRunner.side_effect = build_engine, create_runner
    monkeypatch.setattr(tensorrt_backend, "_import_polygraphy", lambda: api)
    monkeypatch.setattr(tensorrt_backend, "_select_device", lambda gpu: None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return api


def build_engines(files):
    for network in filter(None, (files, files.verifier)):
        engine = Engine.from_model(network, files.card.size, 0)
        engine.directory.mkdir(parents=True)
        engine.build()


@pytest.mark.parametrize(("version", "precision"), [("10.3.0", "fp16"), ("11.1.0", "fp32")])
def test_every_network_runs_on_an_engine(emulated_tensorrt, monkeypatch, version, precision):
    install_tensorrt(monkeypatch, version)
    build_engines(find_model(RELEASED_MODEL))
    assert emulated_tensorrt.CreateConfig.call_args.kwargs["fp16"] == (precision == "fp16")
    detector = Detector(RELEASED_MODEL)
    assert detector.identity == detector.verifier.identity == ("tensorrt", "tensorrt:0", precision)

    frame = read_released_frame()
    expected = Detector(RELEASED_MODEL, device="cpu", precision="fp32")(frame)
    assert len(expected) and detector(frame).boxes == pytest.approx(expected.boxes, abs=0.01)
    assert len(detector(np.tile(frame, (3, 3))[:700, :1500]))  # tiles stay within the profile

    crops = np.random.default_rng(0).integers(
        256, size=(40, VERIFIER_CROP_SIZE, VERIFIER_CROP_SIZE, 1), dtype=np.uint8
    )
    reference = OnnxCpuBackend(detector.files.verifier.onnx)
    scores, expected_scores = (
        np.array([scores for _, scores in backend.run_batch(crops)])
        for backend in (detector.verifier, reference)
    )
    assert scores == pytest.approx(expected_scores, abs=1e-4)


@pytest.mark.parametrize("name", ["infrared", "search-visible"])
def test_folding_leaves_standard_operators_and_constant_kernels(name):
    onnx = pytest.importorskip("onnx")
    content, _ = tensorrt_backend.fold_constants(find_model(name).onnx)
    graph = onnx.load_from_string(content).graph
    constants = {tensor.name for tensor in graph.initializer}
    assert {node.domain for node in graph.node} == {""}
    assert all(node.input[1] in constants for node in graph.node if node.op_type == "Conv")


def test_the_cache_key_includes_every_dependency(monkeypatch):
    def get_directory(model=RELEASED_MODEL, size=640, **system):
        install_tensorrt(monkeypatch, **system)
        return Engine.from_model(find_model(model), size, 0).directory

    changes = {"model": FAKE, "size": 320, "gpu_name": "Thor", "version": "10.4.0"}
    assert get_directory() == get_directory()
    changed = {get_directory(**{key: value}) for key, value in changes.items()}
    assert len(changed - {get_directory()}) == len(changes)


@needs_no_gpu
def test_a_corrupt_engine_is_rebuilt_and_a_failed_build_is_not_retried(tmp_path):
    engine = Engine(ModelFiles(FAKE, find_model(FAKE).card), 640, 0, tmp_path / "engine")
    engine.directory.mkdir()
    (engine.directory / "model.engine").write_bytes(b"corrupt")
    cpu = OnnxCpuBackend(FAKE)
    backend = open_with_engine(engine, [lambda: cpu])
    assert backend(draw_probe_frame().reshape(512, 640, -1))[1].size
    backend.waiter.join(60)
    assert not engine.is_built and "tensorrt" in engine.failure
    assert open_with_engine(engine, [lambda: cpu]) is cpu


@pytest.mark.gpu
@pytest.mark.skipif(not list_gpus(), reason="needs an NVIDIA GPU")
def test_a_real_engine_agrees_with_the_cpu():
    pytest.importorskip("tensorrt", reason="needs an NVIDIA GPU with TensorRT")
    engine = Engine.from_model(find_model(FAKE), 256, 0)
    engine.discard()
    assert engine.start_build().wait() == 0, engine.failure
    assert engine.load_checked().identity.backend == "tensorrt"
