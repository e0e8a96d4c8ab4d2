PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One thread in each of two test processes is faster than two threads in one.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

.PHONY: demo leaderboard site report-picture test test-slow test-lowest lint

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: $(VENV)/.installed
	$(BIN)/fairdisco demo

leaderboard: $(VENV)/.installed
	$(BIN)/python benchmark/build_site.py

site: $(VENV)/.installed
	$(BIN)/mkdocs build --strict
	$(BIN)/python benchmark/build_site.py --out site/board --manual-url ../docs/leaderboard.html $(if $(MODELS_URL),--models-url "$(MODELS_URL)")

report-picture: $(VENV)/.installed
	$(BIN)/python docs/report_picture.py

test: $(VENV)/.installed
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.installed
	$(PYTEST) -m slow

test-lowest:
	bash .ci/lowest

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python benchmark/refresh.py --check
