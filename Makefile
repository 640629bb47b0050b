PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal
INSTALLED := .venv/.installed

.PHONY: demo test test-all lint notebooks

demo: $(INSTALLED)
	$(BIN)/cb-ppl vae train digits --out runs/demo --overwrite

test: $(INSTALLED)
	$(PYTEST) -m "accuracy and not slow"
	$(PYTEST) -m "not accuracy and not slow" --quick-compile

test-all: test
	$(PYTEST) -m slow --quick-compile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(INSTALLED)
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute --inplace notebooks/*.ipynb

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[all,dev]"
	touch $@
