import os

from hypothesis import settings

from bmarl_tf import runtime

os.environ["SDL_VIDEODRIVER"] = "dummy"
runtime.silence()
runtime.prepare(threads=1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
