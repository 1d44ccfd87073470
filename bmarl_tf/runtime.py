"""Loads TensorFlow with the settings that must be made before its first use."""

import os

from bmarl_tf.errors import UserError


def silence() -> None:
    """Keeps TensorFlow's start-up chatter off the terminal. Call it before `prepare`."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN announces itself at every log level, and serves no product that we compute.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def prepare(threads: int = 0) -> None:
    """Loads TensorFlow, limited to `threads` unless that is 0."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import tensorflow as tf

    if threads:
        try:
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            tf.config.threading.set_inter_op_parallelism_threads(threads)
        except RuntimeError:
            raise UserError(
                f"threads={threads} cannot be applied, as TensorFlow has already started in "
                "this process; use threads=0 or a new process"
            ) from None
    if tf.config.list_physical_devices("GPU"):
        # A GPU otherwise sums in an order that varies, and a resumed run would drift.
        tf.config.experimental.enable_op_determinism()
