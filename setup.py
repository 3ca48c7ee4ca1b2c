from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NAME = "uav_detector"
MAVLINK = ["pymavlink>=2.4.40", "pyserial>=3.5"]
TOOLS = (Path(__file__).resolve().parent / "requirements/tools.txt").read_text().splitlines()

setup(
    name=NAME,
    version="0.1.0",
    description="Finds small people and vehicles in a drone's infrared and visible video.",
    license="Apache-2.0 AND CC-BY-4.0 AND CC-BY-NC-SA-3.0",
    # onnxruntime and lz4 have no wheels for 3.15. Raise this bound with .python-version.
    python_requires=">=3.10,<3.15",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={
        NAME: [
            "py.typed",
            "weights/*",
            "inference/backends/*.onnx",
            "*/templates/*",
            "candidates/*.json",
            "datasets/public/*.yaml",
            "datasets/public/*.csv",
            "datasets/public/*.csv.xz",
            "training/manifests/*",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/hook", ["resource/command_path.dsv"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=[
        "numpy>=1.21",
        "onnxruntime>=1.17",
        "opencv-python-headless>=4.5.4",
        *(line for line in TOOLS if not line.startswith("#")),
    ],
    extras_require={
        "torch": ["torch>=2.5"],
        "train": ["torch>=2.5", "onnx>=1.15", "huggingface_hub>=0.20"],
        "terrain": ["rasterio>=1.3"],
        "openvino": ["openvino>=2026.4; platform_machine in 'x86_64 AMD64'"],
        "mavlink": MAVLINK,
        "test": ["rasterio>=1.3", *MAVLINK, "pytest", "hypothesis", "pycocotools"],
    },
    entry_points={
        "console_scripts": [
            f"uav-detector = {NAME}.cli.main:main",
            f"detector_node = {NAME}.ros.detector_node:main",
            f"simulated_camera = {NAME}.ros.simulated_camera:main",
        ]
    },
    zip_safe=False,
)
