PYTHON ?= python3
BIN := .venv/bin

.PHONY: install train test lint wheel

install: .venv/installed

.venv/installed: setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev]"
	touch $@

train: install
	$(BIN)/python -m launch.train --flagfile=rover.flags $(FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/python -m pytest -q

wheel: install
	$(BIN)/python -m build --wheel
