PYTHON ?= python3
BIN := .venv/bin
SAMPLE := sample_data/coco
DEMO := build/demo

.PHONY: demo test lint wheel-test bench constraints clean

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/cpb match --gt $(SAMPLE)/calibration_gt.json --dt $(SAMPLE)/calibration_dt.json -o $(DEMO)/matches.json
	$(BIN)/cpb calibrate --matches $(DEMO)/matches.json -o $(DEMO)/margins.json
	$(BIN)/cpb apply --margins $(DEMO)/margins.json --dt $(SAMPLE)/test_dt.json -o $(DEMO)/conformal.json
	$(BIN)/cpb evaluate --gt $(SAMPLE)/test_gt.json --dt $(SAMPLE)/test_dt.json --margins $(DEMO)/margins.json
	$(BIN)/cpb report --gt $(SAMPLE)/test_gt.json --dt $(SAMPLE)/test_dt.json --margins $(DEMO)/margins.json --slice timeofday -o $(DEMO)/report.html

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Installs a wheel into an empty environment, and runs the main job outside the checkout.
wheel-test: .venv/installed-dev
	rm -rf dist
	$(BIN)/python -m build --wheel --outdir dist .
	PYTHON=$(PYTHON) bash .ci/try-install dist/*.whl

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed build/bench $(ROWS)

constraints:
	rm -rf build/constraints
	$(PYTHON) -m venv build/constraints
	build/constraints/bin/python -m pip install --quiet '.[dev]'
	build/constraints/bin/python -m pip list --format freeze --exclude conformal-boxes --exclude pip --exclude setuptools > constraints.txt

clean:
	rm -rf .venv build dist
