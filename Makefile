# Every target sets up what it needs. Only Python 3.11+ and make have to be there.
PYTHON ?= python3
UV_VERSION := 0.13.15
PRIVATE_UV := $(CURDIR)/.tools/uv/bin/uv
UV := $(or $(shell command -v uv 2>/dev/null),$(PRIVATE_UV))
RUN := "$(UV)" run --no-sync
PYTEST := UV="$(UV)" PATH="$(CURDIR)/.tools/services/bin:$$PATH" $(RUN) pytest -n 3 --dist loadfile --no-loadscope-reorder
# Many images set this, and then each of hundreds of processes compiles the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run nightly ui stack test test-e2e test-slow lint docs benchmark install

run: install ## Run the smoke suite; pass flags as ARGS="-k '*iris*'"
	@$(RUN) onnx-parity run $(ARGS)

nightly: install ## Run the whole catalogue
	@$(RUN) onnx-parity run nightly $(ARGS)

ui: install ## Browse the runs in MLflow
	@$(RUN) onnx-parity ui $(ARGS)

stack: install ## Start the fleet's services and workers as plain processes
	@PATH="$(CURDIR)/.tools/services/bin:$$PATH" $(RUN) python infra/stack.py .onnx-parity/stack $(ARGS)

test: install ## Run the tests that need no outside program
	@$(PYTEST) -m "not e2e and not slow" $(ARGS)

test-e2e: install ## Run the rest: the fleet, the browser, other releases and outside tools
	@$(PYTEST) -m "e2e and not slow" $(ARGS)

test-slow: install ## Run the tests that wait for minutes
	@$(PYTEST) -m slow $(ARGS)

lint: install ## Style, types and the import rules
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) mypy benchmarks infra examples
	$(RUN) lint-imports

benchmark: install ## Run one of benchmarks/, as in: make benchmark NAME=detection
	@PATH="$(CURDIR)/.tools/services/bin:$$PATH" "$(UV)" run --frozen --group benchmarks python benchmarks/$(NAME).py $(ARGS)

docs: install ## Write the parts of the manual that come from the code
	$(RUN) python infra/command_reference.py
	$(RUN) python infra/unsafe_exports.py
	$(RUN) python infra/traceable.py
	$(RUN) python infra/supported.py

# UV_NO_SYNC=1 keeps an environment that was synced by hand, such as one with the gpu group.
install:
	@test -x "$(UV)" || $(PYTHON) infra/fetch_uv.py $(UV_VERSION) .tools/uv
	@test -d .venv || echo "Installing the locked dependencies into .venv ..."
	@test -n "$(UV_NO_SYNC)" || "$(UV)" sync --frozen --quiet $(if $(wildcard .venv),,--python $(PYTHON))
