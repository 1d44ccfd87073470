"""Loads TensorFlow with the settings that must be made before its first use."""

import contextlib
import gc
import logging
import os
from collections.abc import Iterator
from pathlib import Path

_log = logging.getLogger(__name__)


def silence() -> None:
    """Keeps TensorFlow's start-up chatter off the terminal, if it has not yet been imported."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN announces itself at every log level, and serves no product that we compute.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def own_process() -> None:
    """For our own commands: `silence`, and spares them walks over TensorFlow's lasting objects."""
    silence()
    gc.set_threshold(100_000)


def cache_variables(folder: Path) -> dict[str, str]:
    """For processes that are to share compiled programs in `folder`. A user's own flags win."""
    flag = f"--tf_xla_persistent_cache_directory={folder}"
    # TensorFlow splits its flags at spaces.
    return {"TF_XLA_FLAGS": os.environ.get("TF_XLA_FLAGS", "" if " " in flag else flag)}


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Importing makes a million lasting objects, which the collector would walk again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def prepare(threads: int = 0, quiet: bool = False) -> None:
    """Loads TensorFlow, limited to `threads` unless that is 0.

    The limit can be set only once in a process. A warning says so, unless `quiet`.
    """
    silence()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Runs of a sweep can then share a GPU.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with _uncollected():
        import tensorflow as tf

    if tf.config.list_physical_devices("GPU"):
        # A GPU otherwise sums in an order that varies, and a resumed run would drift. TensorFlow's
        # own switch would also make every unseeded draw in the process raise, an export's too.
        if "xla_gpu_deterministic_ops" not in (flags := os.environ.get("XLA_FLAGS", "")):
            os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_deterministic_ops=true".strip()
        # Its ten-bit products would set an export's probabilities apart from the trainer's.
        tf.config.experimental.enable_tensor_float_32_execution(False)
    if threads:
        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            tf.config.threading.set_inter_op_parallelism_threads(threads)
        if not quiet and tf.config.threading.get_intra_op_parallelism_threads() != threads:
            _log.warning(
                "threads=%d is not applied, as TensorFlow has already started in this process. "
                "The run may round differently from one in a new process",
                threads,
            )
