"""Writes agents into a folder, as a SavedModel for TF Serving or as LiteRT or ONNX files."""

import functools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from bmarl_tf.exports.agents import CRITIC_SIGNATURE, TEAM_SIGNATURE, Agent

_MAX_WARMUP_REQUESTS = 1000  # TF Serving refuses more
_ONNX_OPSET = 17


def _signature(agents: Sequence[Agent], together: bool) -> Any:
    prefixes = [f"{agent.key}_" if together else "" for agent in agents]
    pairs = list(zip(agents, prefixes, strict=True))

    def act(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        return {k: v for agent, prefix in pairs for k, v in agent(inputs, prefix).items()}

    specs = {k: v for agent, prefix in pairs for k, v in agent.specs(prefix).items()}
    return tf.function(act, autograph=False).get_concrete_function(**specs)


def _module(signatures: Iterable[Any]) -> tf.Module:
    """Plain variables. A Keras model held here would fail in TF Serving's loader."""
    module = tf.Module()
    module.weights = list({id(v): v for each in signatures for v in each.variables}.values())
    return module


def _describe(agents: Sequence[Agent], folder: Path) -> None:
    described = {agent.name: agent.description() for agent in agents}
    (folder / "agents.json").write_text(json.dumps(described) + "\n", encoding="utf-8")


def write_saved_model(agents: Sequence[Agent], folder: Path, critic: Any = None) -> None:
    signatures = {TEAM_SIGNATURE: _signature(agents, together=True)}
    signatures |= {CRITIC_SIGNATURE: critic} if critic else {}
    signatures |= {agent.signature: _signature([agent], together=False) for agent in agents}
    tf.saved_model.save(_module(signatures.values()), str(folder), signatures)

    (extra := folder / "assets.extra").mkdir()
    _describe(agents, extra)
    with tf.io.TFRecordWriter(str(extra / "tf_serving_warmup_requests")) as writer:
        for name, signature in list(signatures.items())[:_MAX_WARMUP_REQUESTS]:
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = name
            for key, spec in signature.structured_input_signature[1].items():
                zeros = tf.make_tensor_proto(tf.zeros([1, *spec.shape[1:]], spec.dtype).numpy())
                log.predict_log.request.inputs[key].CopyFrom(zeros)
            writer.write(log.SerializeToString())


def write_litert(agents: Sequence[Agent], folder: Path) -> None:
    for agent in agents:
        own = [_signature([agent], together=False)]
        converter = tf.lite.TFLiteConverter.from_concrete_functions(own, _module(own))
        (folder / f"{agent.key}.tflite").write_bytes(converter.convert())
    _describe(agents, folder)


def write_onnx(agents: Sequence[Agent], folder: Path) -> None:
    import tf2onnx  # It is an extra.

    for agent in agents:
        act = tf.function(functools.partial(agent), autograph=False)
        model, _ = tf2onnx.convert.from_function(act, [agent.specs()], _ONNX_OPSET)
        for node in model.graph.node:  # With its seed, each process would draw the same actions.
            for seed in [given for given in node.attribute if given.name == "seed"]:
                node.attribute.remove(seed)
        (folder / f"{agent.key}.onnx").write_bytes(model.SerializeToString())
    _describe(agents, folder)
