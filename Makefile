PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The extras that the checks run with. `dev,torch` adds the tests of mmspace.torch.
EXTRAS ?= dev

.PHONY: demo test slow lint docs wheel bench clean

demo: $(VENV)/.demo
	$(BIN)/python examples/heart.py
	$(BIN)/python examples/digits.py

test:
	$(MAKE) --jobs 2 wheel lint docs
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not slow"

slow: $(VENV)/.$(EXTRAS)
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m slow

lint: $(VENV)/.$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.$(EXTRAS)
	$(BIN)/mkdocs build --quiet

wheel:
	rm -rf build
	$(PYTHON) -m venv build/venv
	build/venv/bin/pip wheel --quiet --no-deps --wheel-dir build .
	build/venv/bin/pip install --quiet --no-compile build/*.whl
	build/venv/bin/python -I .ci/wheel.py

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.$(NAME) $(ARGS)

clean:
	rm -rf $(VENV) build site .mypy_cache .pytest_cache .ruff_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp an extra, so that each target installs only what it needs.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
