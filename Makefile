PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test dev lint

install: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

.venv/.dev: requirements-dev.txt .venv/.installed
	$(BIN)/pip install --quiet --no-compile -r requirements.txt -r requirements-dev.txt
	touch $@

dev: .venv/.dev

demo: install
	$(BIN)/python -m ctsearcher_jax.main --config demo

test: install
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/pyright
