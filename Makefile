# A sourced ROS 2 is built for the system's Python. ROS's wheels and ONNX Runtime support none after the pinned one.
PINNED := $(shell command -v python$$(cat .python-version))
PYTHON ?= $(if $(ROS_DISTRO),python3,$(or $(PINNED),python3))
PYTHON_3_10 ?= python3.10
INPUTS := .python-version setup.py scripts/set_up.sh $(wildcard requirements/*.txt)

.PHONY: demo test lint test-flight gpu-check

demo: .venv/demo.ready
	.venv/bin/uav-detector demo
	.venv/bin/python scripts/live_demo.py

test: .venv/development.ready
	.venv/bin/pytest $(if $(CI),--strict-skips)

lint: .venv/development.ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

# Uses the drone's Python, which also needs pytest and hypothesis.
gpu-check:
	scripts/gpu_check.sh

# The flight code on Python 3.10, numpy 1, OpenCV 4 and Jazzy, with no torch.
test-flight: .venv-flight/flight.ready
	.venv-flight/bin/pytest -m "not slow" -p no:cacheprovider $(if $(CI),--strict-skips torch onnx openvino PyAV px4_msgs tf2_msgs selenium)

.venv/development.ready: MESSAGES := px4_msgs mavros_msgs tf2_msgs
# With its dependencies, OpenVINO would replace the latest numpy with the previous one.
.venv/development.ready: INSTALL_OPENVINO := .venv/bin/pip install --quiet --no-compile --no-deps openvino
.venv/%.ready: $(INPUTS)
	scripts/set_up.sh $(PYTHON) .venv requirements/$*.txt requirements/ros-kilted.txt $(MESSAGES)
	$(INSTALL_OPENVINO)
	touch $@

.venv-flight/flight.ready: $(INPUTS)
	scripts/set_up.sh $(PYTHON_3_10) .venv-flight requirements/flight.txt requirements/ros-jazzy.txt
	touch $@
