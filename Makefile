# Each target sets up what it needs in .venv, given Python 3.11+ and a C compiler.
PYTHON ?= python3
TESTS ?= tests

BIN := .venv/bin
ENGINE := pyproject.toml setup.py $(wildcard sklearn_grf/_tree/*.pyx sklearn_grf/_tree/*.pxd)
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/pytest -q -n 2
OLDEST_SKLEARN := build/scikit-learn-1.6
SANITIZED := build/sanitize
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

.PHONY: example test test-oldest lint doc sanitize

example: .venv/with-examples
	$(BIN)/python examples/plot_quick_start.py

test: .venv/with-dev
	$(PYTEST) $(TESTS)

test-oldest: .venv/with-dev $(OLDEST_SKLEARN)
	PYTHONPATH=$(CURDIR)/$(OLDEST_SKLEARN) \
	$(PYTEST) tests/test_model_selection.py tests/test_estimator_checks.py

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

doc: .venv/with-doc
	$(BIN)/sphinx-build -W --keep-going -b html doc doc/_build/html

# Needs GCC on Linux. Python itself is not instrumented, so the runtime is preloaded, and the C++
# runtime with it for SciPy's exceptions. Reports go to stderr, which pytest must not capture.
sanitize: .venv/with-dev
	CFLAGS="$(SANITIZERS)" LDFLAGS="$(SANITIZERS)" \
	$(BIN)/python setup.py -q build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH=$(CURDIR)/$(SANITIZED)/lib \
	$(PYTEST) --capture=sys $(TESTS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: $(ENGINE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(OLDEST_SKLEARN): | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $@ "scikit-learn==1.6.*"
