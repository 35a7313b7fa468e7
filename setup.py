from pathlib import Path

from setuptools import find_packages, setup

NAME = "loop_closure_bovw"


def files(folder: str) -> list[str]:
    return sorted(str(path) for path in Path(folder).glob("*.*") if path.is_file())


setup(
    name=NAME,
    version="0.2.0",
    description="Visual loop-closure detection with a vocabulary that grows as the robot drives.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["py.typed", "*.json", "*.html", "*.css", "*.js"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", files("launch")),
        (f"share/{NAME}/config", files("config")),
        (f"share/{NAME}/hook", ["resource/bovw_on_path.dsv"]),  # named in colcon.pkg
    ],
    install_requires=[
        "click>=8.0",
        "lz4>=3",
        "matplotlib>=3.5",
        "numba>=0.57,!=0.58.0",  # which installs beside numpy 1.21, and then refuses it
        "numpy>=1.21",
        "opencv-python-headless>=4.5.4",
        "pillow>=9",
        "pyyaml>=5.4",
        "rosbags>=0.11",
        "scikit-learn>=0.23",
        "scipy>=1.8",
        "tqdm>=4.57",
        "zstandard>=0.17",
    ],
    extras_require={
        "deep": ["huggingface_hub>=0.24", "onnx>=1.14", "onnxruntime>=1.16", "safetensors>=0.4"],
        "optimize": ["gtsam>=4.2"],
        "test": ["pytest", "hypothesis"],
    },
    entry_points={
        "console_scripts": [
            f"bovw = {NAME}.cli:main",
            f"loop_closure_node = {NAME}.ros.main:main",
            f"loop_closure_server = {NAME}.ros.main:server",
        ]
    },
    zip_safe=False,
)
