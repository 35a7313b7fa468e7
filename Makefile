PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode
# Editable installs all write to one egg-info.
ALONE := flock setup.py
HUMBLE := .venv-humble
JAZZY := .venv-jazzy
PYTHON_humble := 3.10
PYTHON_jazzy := 3.12
BUILD_MESSAGES := PATH="$(CURDIR)/$(BIN):$$PATH" AMENT_PREFIX_PATH=$(CURDIR)/.venv \
	CMAKE_PREFIX_PATH=$(CURDIR)/.venv CMAKE_ARGS=-DCMAKE_PROJECT_INCLUDE=$(CURDIR)/tools/ros_wheels.cmake \
	$(INSTALL) -p .venv --no-build-isolation --no-deps --no-cache --reinstall
# The demo in the environment $(1), with kernels of its own.
DEMO_IN = NUMBA_CACHE_DIR=$(CURDIR)/$(1)/kernels $(1)/bin/bovw demo --out $(1)/demo \
	&& test -f $(1)/demo/optimized.txt
ROBOT_TESTS := test/ros test/fleet test/graph test/network
CORE_TESTS := test/kernels test/features test/retrieval test/geometry test/inputs test/recordings \
	test/test_detector.py test/maps/test_format.py test/graph/test_solving.py test/graph/test_g2o.py

.PHONY: demo env test kernels lint test-robots test-rest test-humble test-jazzy benchmark

demo: .venv/.base
	$(BIN)/bovw demo

env: .venv/.full

# Three at a time, since the tests of the node mostly wait.
test: .venv/.base
	$(MAKE) -j3 --output-sync test-robots test-rest test-humble test-jazzy lint

# Ahead of the tests, so that they are compiled only once.
kernels: .venv/.full
	$(BIN)/python -c 'from loop_closure_bovw import Config, warmup; warmup.warm_up(Config())'

lint: .venv/.full
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-robots: kernels
	$(BIN)/pytest -q $(ROBOT_TESTS)

test-rest: kernels
	$(BIN)/pytest -q $(addprefix --ignore=,$(ROBOT_TESTS))

test-humble: $(HUMBLE)/.ready
	NUMBA_CACHE_DIR=$(CURDIR)/$(HUMBLE)/kernels $(HUMBLE)/bin/python -m pytest -q \
		-p no:cacheprovider $(CORE_TESTS)
	$(call DEMO_IN,$(HUMBLE))

test-jazzy: $(JAZZY)/.ready
	$(call DEMO_IN,$(JAZZY))

benchmark: .venv/.full
	$(BIN)/python benchmarks/loops.py ../shared/data

.venv/.base: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(INSTALL) -p .venv -e '.[optimize]'
	touch $@

.venv/.ros: .venv/.base tools/requirements-ros.txt tools/requirements-test.txt tools/write_tf2_msgs.py
	$(ALONE) $(INSTALL) -p .venv -r tools/requirements-ros.txt -r tools/requirements-test.txt -e '.[deep]'
	$(BIN)/python tools/write_tf2_msgs.py .venv/src/tf2_msgs
	$(BUILD_MESSAGES) .venv/src/tf2_msgs
	touch $@

.venv/.full: .venv/.ros $(wildcard interfaces/*.txt interfaces/*/*.msg interfaces/*/*.srv)
	$(BUILD_MESSAGES) ./interfaces
	touch $@

# A distribution's own versions, and on top of them the pip line that users are told to run.
.venv-%/.ready: tools/requirements-%.txt docs/install.md | .venv/.base
	$(BIN)/uv venv --quiet --clear -p "$$(bash tools/find_python.sh $(PYTHON_$*) .venv-python-$*)" .venv-$*
	$(INSTALL) -p .venv-$* -r $<
	bash tools/documented_pip.sh .venv-$*
	$(ALONE) $(INSTALL) -p .venv-$* --no-deps -e .
	touch $@
