PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal

# Each stamp stands for the extras that a target needs, so `make demo` installs no test tools.
FOR_DEMO := .venv/.installed-demo
FOR_TESTS := .venv/.installed-tests
FOR_ALL := .venv/.installed

.PHONY: demo test test-all test-gpu test-oldest test-extras lint docs notebooks

demo: $(FOR_DEMO)
	$(BIN)/cb-ppl vae train digits --out runs/demo --overwrite

test: $(FOR_TESTS)
	$(PYTEST) -m "accuracy and not slow"
	$(PYTEST) -m "not accuracy and not slow" --quick-compile

test-all: test
	$(PYTEST) -m "accuracy and slow"
	$(PYTEST) -m "not accuracy and slow" --quick-compile

test-gpu: $(FOR_TESTS)
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	$(BIN)/pytest $(addprefix tests/cb_ppl/,core heads pyro/test_devices.py) \
		--device cuda -m "not slow" -k "not numpyro"
	$(BIN)/python -m benchmarks.log_prob_torch cuda

# The quick tests with every dependency at its lower bound, in an environment of their own.
test-oldest: .venv-oldest/.installed
	$(MAKE) test BIN=.venv-oldest/bin --assume-old=$(FOR_TESTS)

.venv-oldest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/python -m pip install uv
	.venv-oldest/bin/uv pip install --python .venv-oldest --resolution lowest-direct --editable ".[all,test]"
	touch $@

# Each extra in an environment of its own, which takes several GB. pip's variables are honoured.
ENVIRONMENTS ?= build/extras
test-extras:
	$(PYTHON) -m tests.extras.install $(ENVIRONMENTS) $(ONLY)

lint: $(FOR_ALL)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(FOR_ALL)
	$(BIN)/sphinx-build --fail-on-warning --quiet --fresh-env --conf-dir docs . build/site

notebooks: $(FOR_ALL)
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute --inplace notebooks/*.ipynb

$(FOR_DEMO): EXTRAS := pyro,models
$(FOR_TESTS): EXTRAS := all,test
$(FOR_ALL): EXTRAS := all,dev
# Each set of extras holds the ones before it, so it also stands for their stamps.
$(FOR_DEMO): STAMPS := $(FOR_DEMO)
$(FOR_TESTS): STAMPS := $(FOR_DEMO) $(FOR_TESTS)
$(FOR_ALL): STAMPS := $(FOR_DEMO) $(FOR_TESTS) $(FOR_ALL)
$(FOR_DEMO) $(FOR_TESTS) $(FOR_ALL): pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --editable ".[$(EXTRAS)]"
	touch $(STAMPS)
