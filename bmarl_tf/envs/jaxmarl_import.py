"""Recognises JaxMARL's modules and imports them quietly. It does not load JAX by itself."""

import contextlib
import importlib.machinery
import io
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

JAXMARL = "jaxmarl"


class QuietImport(contextlib.AbstractContextManager):
    """Makes an import of JaxMARL in this block quiet, and keeps its JAX off the GPU.

    It is an import hook, as the user's own module may be what imports JaxMARL.
    """

    def __enter__(self) -> None:
        # That module may also start JAX first.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name) if name == JAXMARL else None
        if spec and spec.loader:
            spec.loader.exec_module = self._loading()(spec.loader.exec_module)
        return spec

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        import jax

        # JAX only traces the environment. TensorFlow runs it, on its own device.
        jax.config.update("jax_platforms", jax.config.jax_platforms or "cpu")
        # Halfway through, JaxMARL sets both streams to the process's originals.
        streams = {name: vars(sys)[name] for name in ("stdout", "__stdout__", "stderr")}
        vars(sys).update(dict.fromkeys(("stdout", "__stdout__"), io.StringIO()))
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            vars(sys).update(streams)


def in_jaxmarl(name: str) -> bool:
    """Whether a module, or a `module:function`, is part of JaxMARL."""
    return name.replace(":", ".").partition(".")[0] == JAXMARL
