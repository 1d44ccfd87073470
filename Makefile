PYTHON ?= python3
BIN := .venv/bin

.PHONY: install train test lint docs wheel peers reproduce results

install: .venv/installed

.venv/installed: setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev,sweep]"
	touch $@

train: install
	$(BIN)/python -m launch.train --flagfile=rover.flags $(FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/python -m pytest -q --numprocesses=2 --dist=worksteal

# The libraries that benchmarks/ compares with, kept apart as they bring PyTorch and JAX.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r benchmarks/requirements.txt

docs: install
	$(BIN)/python docs/generate.py

reproduce: install
	$(BIN)/python -m benchmarks.paper.train $(FLAGS)
	$(BIN)/python -m benchmarks.paper.page

results: install
	$(BIN)/python -m benchmarks.paper.page

wheel: install
	$(BIN)/python -m build --wheel
