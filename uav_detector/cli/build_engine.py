"""`uav-detector build-engine`"""

from tyro.conf import Positional

from uav_detector.cli.terminal import print_lines, show_progress
from uav_detector.core.errors import BackendError
from uav_detector.core.model_files import find_model
from uav_detector.inference.backends.engines import Engine


def run(model: Positional[str], size: int | None = None, gpu: int = 0) -> None:
    """Build the TensorRT engines of a model now, so that the node starts at full speed.

    Args:
        model: A shipped model's name, or a .onnx file.
        size: The working size that the node will use; by default the model's own.
        gpu: The index of the GPU.
    """
    files = find_model(model)
    for network in filter(None, (files, files.verifier)):
        engine = Engine.from_model(network, size or files.card.size, gpu)
        _ensure_built(engine)
        print_lines(f"the engine of {engine.files.path.name} agrees with FP32: {engine.directory}")


def _ensure_built(engine: Engine) -> None:
    if engine.is_built:
        try:
            engine.load_checked()
            return
        except Exception:  # any load failure requires a rebuild
            engine.discard()
    build = engine.start_build()
    try:
        with show_progress("Building, which takes minutes", None):
            build.wait()
    finally:
        build.kill()
    if not engine.is_built:
        cause = engine.failure or f"the process exited with status {build.returncode}"
        raise BackendError(f"the build failed: {cause}; see {engine.directory / 'build.log'}")
