PYTHON ?= python3
BIN := .venv/bin
# The ends of setup.py's python_requires.
OLDEST ?= python3.11
NEWEST ?= python3.14

.PHONY: install train test test-long test-jaxmarl test-trackers lint docs site wheel peers reproduce results plain-envs check-install

install: .venv/installed

# pip would byte-compile on one core, and each package's own tests too.
.venv/installed: setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt -e ".[dev,tune]"
	-$(BIN)/python -W ignore -m compileall -qq -j 0 -x /tests/ .venv/lib
	touch $@

train: install
	$(BIN)/python -m launch.train --flagfile=rover.flags $(FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A file stays in one process, so that the runs which its tests share are trained once.
test: lint site
	$(BIN)/python -m pytest -q --numprocesses=2 --dist=loadfile --no-loadscope-reorder -m "not long"

test-long: install
	$(BIN)/python -m pytest -q --numprocesses=2 --dist=worksteal -m long

# JAX has an environment of its own, as TensorFlow imports it wherever it is installed.
test-jaxmarl:
	$(PYTHON) -m venv .venv-jaxmarl
	.venv-jaxmarl/bin/python -m pip install --quiet -c constraints.txt -e ".[dev,jaxmarl]"
	.venv-jaxmarl/bin/python -m pytest -q tests/jaxmarl tests/test_snippets.py -k jaxmarl

test-trackers: install
	$(BIN)/python -m pip install --quiet -c constraints.txt mlflow-skinny wandb
	$(BIN)/python -m pytest -q tests/test_trackers.py

# The libraries that benchmarks/ compares with, kept apart as they bring PyTorch and JAX.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r benchmarks/requirements.txt

docs: install
	$(BIN)/python docs/generate.py

site: install
	$(BIN)/mkdocs build

reproduce: install
	$(BIN)/python -m benchmarks.paper.train $(FLAGS)
	$(BIN)/python -m benchmarks.paper.page

results: install
	$(BIN)/python -m benchmarks.paper.page

wheel: install
	$(BIN)/python -m build --wheel

# What a user gets today: new environments, and no constraints.txt. build/lib may hold old modules.
plain-envs:
	rm -rf build/lib build/plain
	$(OLDEST) -m venv build/plain/oldest
	$(NEWEST) -m venv build/plain/newest
	set -e; for python in build/plain/*/bin/python; do \
		$$python -m pip install --quiet --disable-pip-version-check ".[sweep]"; \
	done

# With -I, and in another folder, Python cannot import the checkout in place of the install.
check-install: plain-envs
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; cd "$$folder"; \
	for end in oldest newest; do \
		python="$(CURDIR)/build/plain/$$end/bin/python"; "$$python" --version; \
		"$$python" -I -m launch.train --flagfile=communication.flags --episodes=200 --run_dir=$$end; \
		"$$python" -I -m launch.report --run_dirs=$$end --paper; \
	done
