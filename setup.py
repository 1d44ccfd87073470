"""Packaging. `constraints.txt` pins the versions that the tests ran with."""

import runpy
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent

setup(
    name="bmarl-tf",
    version=runpy.run_path(str(ROOT / "bmarl_tf" / "version.py"))["__version__"],
    description="Multi-agent reinforcement learning with Bayesian critics, in TensorFlow",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11,<3.15",  # TensorFlow has no wheels for 3.15.
    packages=find_packages(include=["bmarl_tf*", "launch*", "mpe_envs*"]),
    package_data={"launch": ["presets/**/*.flags"], "bmarl_tf.report": ["page.html", "paper.csv"]},
    install_requires=[
        "absl-py>=2.1",
        "cloudpickle>=3",
        "filelock>=3.13",
        "gymnasium>=1.1",
        "keras>=3.16",
        "matplotlib>=3.8",
        "numpy>=2.2,<2.6",  # TensorFlow 2.22 allows 2.6, but fails to import under it.
        "pettingzoo>=1.25",
        "pillow>=10.1",
        "psutil>=5.9",
        "scipy>=1.15",
        "tensorboard>=2.22",
        "tensorflow>=2.22",
        "tensorflow-probability[tf]>=0.25",
        "tensorflow-serving-api>=2.19",
        "tqdm>=4.66",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22"],
        "jaxmarl": ["jax>=0.10", "jaxmarl>=0.2,<0.3"],
        "onnx": ["tf2onnx>=1.17"],
        "sweep": ["distributed>=2025.1"],
        "tune": ["distributed>=2025.1", "optuna>=5"],
        "window": ["pygame-ce>=2.5"],
        "dev": [
            "ai-edge-litert",
            "build",
            "hypothesis",
            "import-linter",
            "lbforaging",
            "mkdocs<2",
            "mkdocstrings-python",
            "mpe2",
            "mypy",
            "onnxruntime",
            "pygame-ce",
            "pytest",
            "pytest-xdist",
            "ruff",
            "rware",
            "setuptools",
            "tf2onnx",
        ],
    },
)
