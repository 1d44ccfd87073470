import atexit
import os
import shutil
import tempfile

from hypothesis import settings

from bmarl_tf import runtime

os.environ["SDL_VIDEODRIVER"] = "dummy"
# Many tests compile a program twice, as when they resume a run.
atexit.register(shutil.rmtree, programs := tempfile.mkdtemp())
os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={programs}"
runtime.silence()
runtime.prepare(threads=1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
