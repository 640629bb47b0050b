PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal
INSTALLED := .venv/.installed

.PHONY: demo test test-all test-gpu test-oldest lint docs notebooks

demo: $(INSTALLED)
	$(BIN)/cb-ppl vae train digits --out runs/demo --overwrite \
		--likelihood cb-mixture --cells learned --prior mixture --centre --learning-rate 0.004

test: $(INSTALLED)
	$(PYTEST) -m "accuracy and not slow"
	$(PYTEST) -m "not accuracy and not slow" --quick-compile

test-all: test
	$(PYTEST) -m "accuracy and slow"
	$(PYTEST) -m "not accuracy and slow" --quick-compile

test-gpu: $(INSTALLED)
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	$(BIN)/pytest $(addprefix tests/cb_ppl/,core laws heads methods pyro/test_devices.py) \
		--device cuda -m "not slow" -k "not numpyro"
	$(BIN)/python -m benchmarks.log_prob_torch cuda

# The quick tests with every dependency at its lower bound, in an environment of their own.
test-oldest: .venv-oldest/.installed
	$(MAKE) test BIN=.venv-oldest/bin INSTALLED=$<

.venv-oldest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/python -m pip install uv
	.venv-oldest/bin/uv pip install --python .venv-oldest --resolution lowest-direct --editable ".[all,test]"
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(INSTALLED)
	$(BIN)/sphinx-build --fail-on-warning --quiet --fresh-env --conf-dir docs . build/site

notebooks: $(INSTALLED)
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute --inplace notebooks/*.ipynb

.venv/.installed: pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --editable ".[all,dev]"
	touch $@
