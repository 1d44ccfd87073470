"""Prints the seconds that a step of Rover Tower's whole team takes through each interface.

python benchmarks/acting.py PAIRS

It is a script of its own so that release 0.1.0 can run it too.
"""

import json
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import bmarl_tf
import mpe_envs


def _seconds(call: Callable[[], Any]) -> float:
    return float(np.median(timeit.repeat(call, number=1, repeat=1000)))


def _exported(run: Any, seen: dict[str, np.ndarray], folder: Path) -> dict[str, float]:
    import onnxruntime
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    kinds = ("saved_model", "litert", "onnx")
    model, lite, onnx = (bmarl_tf.export(run, folder / kind, kind) for kind in kinds)
    serve = tf.saved_model.load(model).signatures["serving_default"]
    runners = {a: Interpreter(str(lite / f"{a}.tflite")).get_signature_runner() for a in seen}
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    sessions = {a: onnxruntime.InferenceSession(onnx / f"{a}.onnx", options) for a in seen}
    calls = (
        lambda: serve(**{f"{a}_observation": tf.constant(x[None]) for a, x in seen.items()}),
        lambda: [runners[a](observation=x[None]) for a, x in seen.items()],
        lambda: [sessions[a].run(["action"], {"observation": x[None]}) for a, x in seen.items()],
    )
    return dict(zip(kinds, map(_seconds, calls), strict=True))


def main(pairs: int) -> None:
    size = {"pairs": pairs}
    config = bmarl_tf.Config(algorithm="bmarl_plus", env_kwargs=size, episodes=10, threads=1)
    with tempfile.TemporaryDirectory() as folder:
        run = bmarl_tf.train(config, Path(folder, "run"))
        seen, _ = mpe_envs.parallel_env("rover_tower", pairs=pairs).reset(seed=0)
        found = {"act": _seconds(lambda: run.act(seen))}
        found |= {} if bmarl_tf.__version__ == "0.1.0" else _exported(run, seen, Path(folder))
    print(f"\n{json.dumps(found)}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
