PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode
HUMBLE := .venv-humble
CORE_TESTS := test/kernels test/features test/retrieval test/geometry test/inputs test/recordings \
	test/test_detector.py test/maps/test_format.py

.PHONY: demo env test lint test-newest test-humble benchmark

demo: .venv/.base
	$(BIN)/bovw demo

env: .venv/.full

# The two environments run side by side, one core each.
test: .venv/.full $(HUMBLE)/.ready
	$(MAKE) -j2 --output-sync test-newest test-humble lint

lint: .venv/.full
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-newest: .venv/.full
	$(BIN)/pytest -q

test-humble: $(HUMBLE)/.ready
	NUMBA_CACHE_DIR=$(CURDIR)/$(HUMBLE)/kernels $(HUMBLE)/bin/python -m pytest -q \
		-p no:cacheprovider $(CORE_TESTS)

benchmark: .venv/.full
	$(BIN)/python benchmarks/loops.py ../shared/data

.venv/.base: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(INSTALL) -p .venv -e '.[optimize]'
	touch $@

.venv/.full: .venv/.base tools/requirements-ros.txt tools/requirements-test.txt \
		$(wildcard interfaces/*.txt interfaces/*/*.msg interfaces/*/*.srv)
	$(INSTALL) -p .venv -r tools/requirements-ros.txt -r tools/requirements-test.txt
	PATH="$(CURDIR)/$(BIN):$$PATH" AMENT_PREFIX_PATH=$(CURDIR)/.venv CMAKE_PREFIX_PATH=$(CURDIR)/.venv \
		CMAKE_ARGS=-DCMAKE_PROJECT_INCLUDE=$(CURDIR)/tools/ros_wheels.cmake \
		$(INSTALL) -p .venv --no-build-isolation --no-deps --no-cache --reinstall ./interfaces
	touch $@

$(HUMBLE)/.ready: tools/requirements-humble.txt | .venv/.base
	$(BIN)/uv venv --quiet --clear -p "$$(bash tools/find_python310.sh .venv-python310)" $(HUMBLE)
	$(INSTALL) -p $(HUMBLE) -r tools/requirements-humble.txt
	touch $@
