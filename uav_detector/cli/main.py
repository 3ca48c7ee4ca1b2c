"""The `uav-detector` command. Only the module of the chosen command is imported."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from uav_detector import __version__
from uav_detector.core.errors import UavDetectorError
from uav_detector.core.runtime import check_libraries
from uav_detector.core.text import sanitize_text

COMMANDS = {
    "demo": "fly a simulated survey and write its report",
    "detect": "detect in an image, a directory or a video",
    "replay": "turn a bag, a video or a memory card into sightings and a report",
    "serve": "open the console in a browser: add flights, review them, watch live video",
    "sightings": "turn a sightings file into map files, or a review into labels",
    "evaluate": "score a model on a labelled dataset",
    "field": "score a model on other cameras, sizes and empty ground",
    "train": "train or fine-tune a model",
    "export": "make the deployable .onnx and .safetensors pair",
    "import": "wrap a third-party ONNX detector as a model",
    "reproduce": "score the papers' models, or rebuild an ablation table",
    "info": "show a model's card",
    "data": "download, check and convert datasets",
    "benchmark": "time a model, stage by stage",
    "build-engine": "build a model's TensorRT engine ahead of a flight",
    "doctor": "show what this machine can run, and what is missing",
}
_MODULES = {"build-engine": "build_engine", "import": "import_model"}
_TRAINING_MODULES = ("torch", "onnx", "huggingface_hub")


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return sanitize_text(record.getMessage())


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(__version__ if command == "--version" else _format_usage())
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("uav_detector").setLevel(logging.INFO)
    try:
        if command not in COMMANDS:
            raise UavDetectorError(
                f"there is no command '{command}'; choose from {', '.join(COMMANDS)}"
            )
        return _run_command(command, rest)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except ModuleNotFoundError as error:
        remediation = (
            'pip install ".[train]"'
            if error.name in _TRAINING_MODULES
            else "pip install -r requirements/tools.txt"
        )
        problem = f"`{command}` needs {error.name}: in the source directory, run {remediation}"
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError:
        problem = "there is not enough memory"
    except UavDetectorError as error:
        problem = str(error)
    print(f"error: {sanitize_text(problem)}", file=sys.stderr)
    return 1


def _run_command(command: str, arguments: list[str]) -> int:
    import tyro

    if command not in ("doctor", "info"):
        check_libraries()
    module = import_module(f"uav_detector.cli.{_MODULES.get(command, command)}")
    markers = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    options = {"prog": f"uav-detector {command}", "args": arguments, "config": markers}
    if hasattr(module, "SUBCOMMANDS"):
        status = tyro.extras.subcommand_cli_from_dict(module.SUBCOMMANDS, **options)  # type: ignore[call-overload]
    else:
        status = tyro.cli(module.run, **options)  # type: ignore[call-overload]
    return int(status or 0)


def _format_usage() -> str:
    rows = "".join(f"  {name:<14}{job}\n" for name, job in COMMANDS.items())
    return (
        f"usage: uav-detector COMMAND [options]\n\n{rows}\n`uav-detector COMMAND --help` lists "
        "a command's options."
    )
