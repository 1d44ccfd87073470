"""Runs our compiled programs through JAX, on a GPU if it sees one, and checks them against
TensorFlow's results on the CPU. This tests the programs, not TensorFlow's GPU runtime.

python -m benchmarks.gpu [export] [run]

`export` needs TensorFlow and fills build/gpu. `run` needs only JAX and that folder, so it
can be done on another machine.
"""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import machine

FOLDER = machine.ROOT / "build" / "gpu"
TOLERANCE = 1e-4


def _save(name: str, function: Callable, arguments: tuple) -> None:
    """The program, its inputs, and what TensorFlow computes from them."""
    import tensorflow as tf

    compiled = tf.function(function, jit_compile=True, autograph=False)
    concrete = compiled.get_concrete_function(*arguments)
    variables = {id(variable.handle): variable for variable in concrete.variables}
    captured = [variables.get(id(tensor), tensor) for tensor in concrete.captured_inputs]
    arrays = {f"in_{i}": x.numpy() for i, x in enumerate([*arguments, *captured])}
    program = compiled.experimental_get_compiler_ir(*arguments)(stage="stablehlo_serialized")
    arrays |= {f"out_{i}": x.numpy() for i, x in enumerate(tf.nest.flatten(compiled(*arguments)))}
    arrays["program"] = np.frombuffer(program, np.uint8)
    np.savez_compressed(FOLDER / f"{name}.npz", allow_pickle=False, **arrays)


def export(_: machine.Targets) -> None:
    from bmarl_tf import Config, runtime

    runtime.silence()
    runtime.prepare()
    import tensorflow as tf

    import mpe_envs
    from benchmarks.envs import episodes_of
    from bmarl_tf import state
    from bmarl_tf.envs.make import make_env
    from bmarl_tf.envs.settings import EnvSettings
    from bmarl_tf.training.loop import Loop

    def one_update(name: str) -> tuple[Callable, tuple]:
        config = Config(algorithm=name, buffer_size=2500)
        env = make_env(config.of(EnvSettings))
        loop = Loop(env, algorithm := config.build("algorithm", env.team), 0)
        while loop.episode < 100:
            loop.round()
        batch = algorithm.batch(algorithm.draw(np.random.default_rng(0), 1, config.batch_size))
        variables = [slot.value for slot in state.slots(algorithm).values() if slot.is_variable]

        def update(seeds: tf.Tensor, *fields: tf.Tensor) -> Any:
            losses = algorithm.gradient_step(batch._make(fields), seeds)
            return losses, [tf.identity(variable) for variable in variables]

        return update, (tf.constant([[0, 1], [2, 3]]), *(tf.constant(field[0]) for field in batch))

    FOLDER.mkdir(parents=True, exist_ok=True)
    with tf.device("/CPU:0"):
        for name in mpe_envs.scenario_names():
            _save(f"rollout_{name}", *episodes_of(mpe_envs.make(name, 1024)))
        for algorithm in ("bmarl", "bmarl_plus"):
            _save(f"update_{algorithm}", *one_update(algorithm))


def through_jax(name: str) -> tuple[str, float, float, float]:
    """The device, the share of outputs within tolerance, their largest error, and seconds."""
    import jax
    import jax.extend

    jax.config.update("jax_enable_x64", True)
    saved = dict(np.load(FOLDER / f"{name}.npz"))
    inputs, expected = ([v for k, v in saved.items() if k.startswith(p)] for p in ("in_", "out_"))
    backend = jax.extend.backend.get_backend()
    device, options = backend.devices()[0], jax.extend.backend.get_compile_options(1, 1)
    program = backend.compile_and_load(saved["program"].tobytes(), [device], options)
    held = [jax.device_put(x, device) for x in inputs]

    def call() -> list:
        # An update writes over its variables, so each call gets copies.
        copies = [x.copy() for x in held] if name.startswith("update") else held
        return jax.block_until_ready(program.execute(copies))

    errors = np.concatenate(
        [
            (np.abs(np.asarray(seen, float) - wanted) / (1 + np.abs(wanted))).ravel()
            for seen, wanted in zip(call()[: len(expected)], expected, strict=True)
        ]
    )
    agreeing = float(np.mean(errors <= TOLERANCE))
    return device.device_kind, agreeing, float(errors.max()), machine.seconds_per_call(call)


def run(targets: machine.Targets) -> None:
    names, rows = sorted(path.stem for path in FOLDER.glob("*.npz")), []
    targets.at_least("programs found in build/gpu", len(names), 6)
    for name in names:
        device, agreeing, worst, seconds = machine.isolated(
            "benchmarks.gpu:through_jax", name, peer=not importlib.util.find_spec("jax")
        )
        rows.append([name, device, f"{agreeing:.3%}", f"{worst:.1e}", f"{1000 * seconds:.2f}"])
        # Contacts amplify rounding over an episode, and a bonus can tip either way.
        targets.at_least(f"{name}: share within {TOLERANCE:g}", agreeing, 0.99)
    machine.table(["program", "device", f"within {TOLERANCE:g}", "largest error", "ms"], rows)


if __name__ == "__main__":
    machine.main(__doc__, export, run)
