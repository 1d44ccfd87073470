"""Numbered versions in an export's folder. It does not load TensorFlow."""

import errno
import importlib.util
import itertools
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from bmarl_tf.errors import UserError

# Each format, and the files that show a version to be of it.
FORMATS = {"saved_model": "saved_model.pb", "litert": "*.tflite", "onnx": "*.onnx"}


def next_version(export_dir: Path, format: str) -> int:
    """Refuses a folder that cannot take a version of this format."""
    if format == "onnx" and not importlib.util.find_spec("tf2onnx"):
        raise UserError('onnx needs the onnx extra; in a clone, run `pip install ".[onnx]"`')
    if export_dir.exists() and not export_dir.is_dir():
        raise UserError(f"export_dir {export_dir} is a file, not a folder")
    for other, files in FORMATS.items():
        if any(export_dir.glob(files)):
            raise UserError(f"{export_dir} is itself a version; give the folder above it")
        # TF Serving would take the newest version and fail on it.
        if other != format and any(export_dir.glob(f"[0-9]*/{files}")):
            raise UserError(f"{export_dir} holds {other} versions; give {format} its own folder")
    numbers = (path.name for path in export_dir.glob("[0-9]*"))
    return 1 + max((int(name) for name in numbers if name.isdecimal()), default=0)


def publish(export_dir: Path, format: str, write: Callable[[Path], None]) -> Path:
    """Has `write` fill a hidden folder, which then becomes the next version, whole."""
    first = next_version(export_dir, format)
    partial = export_dir / f".partial-{uuid.uuid4().hex}"
    partial.mkdir(parents=True)
    try:
        write(partial)
        for path in filter(Path.is_file, partial.rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for number in itertools.count(first):
            try:
                return partial.rename(export_dir / str(number))
            except OSError as error:  # Another export has just taken this number.
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
        raise AssertionError
    finally:
        shutil.rmtree(partial, ignore_errors=True)
