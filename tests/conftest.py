import atexit
import os
import shutil
import tempfile

from hypothesis import settings

from bmarl_tf import runtime

os.environ["SDL_VIDEODRIVER"] = "dummy"
# Tests spend most of their time tracing and compiling programs that then run briefly.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true "
    "--xla_cpu_parallel_codegen_split_count=1"
)
# A resumed run, here or in a subprocess, then finds its programs compiled.
_cache = tempfile.mkdtemp()
atexit.register(shutil.rmtree, _cache, ignore_errors=True)
os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={_cache}"
runtime.own_process()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection():
    """Only a process that collects needs TensorFlow, and xdist's controller does not."""
    runtime.prepare(threads=1)
