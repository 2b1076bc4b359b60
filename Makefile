# Each target does its own set-up. All it needs is Python 3.11 or later.
PYTHON ?= python3
IMAGE ?= shardflow:0.1.0
BUILDER ?= docker
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: install demo test test-package test-cluster lint generate dist images clean

install: .venv/installed
	@$(BIN)/python -m compileall -q operator

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cluster,dev]'
	@touch $@

demo: install
	$(BIN)/python examples/figure4/generate.py
	$(BIN)/shardflow run examples/figure4
	$(BIN)/shardflow get driving-report -o table

test: install
	$(BIN)/pytest --quiet --numprocesses=logical --dist=worksteal --ignore=tests/cluster --ignore=tests/package

# Installs Shardflow as users do, so it needs a package index.
test-package: install
	$(BIN)/pytest --quiet tests/package

# Installs the chart in the cluster that KUBECONFIG names, whose nodes must be able to get both images.
test-cluster: export SHARDFLOW_TEST_IMAGE ?= $(IMAGE)
test-cluster: install
	@test -n "$$SHARDFLOW_TEST_MINIO_IMAGE" || { echo "set SHARDFLOW_TEST_MINIO_IMAGE to an image of MinIO" >&2; exit 2; }
	$(BIN)/pytest --quiet --durations=10 tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites what is derived from the models in operator/shardflow/api.
generate: install
	$(BIN)/python -m shardflow.api.crds
	$(BIN)/python -m shardflow.api.reference
	$(BIN)/python -m shardflow.api.schemas

# The wheel and the packaged chart. A build folder left from before would add files that have since been deleted.
dist: install
	rm -rf build dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	helm package helm/shardflow --destination dist

# make images IMAGE=registry.example.com/shardflow:0.1.0 PUSH=1
images:
	$(BUILDER) build $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) --file images/shardflow/Dockerfile --tag $(IMAGE) .
	$(if $(PUSH),$(BUILDER) push $(IMAGE))

clean:
	rm -rf .venv .shardflow build dist examples/*/generated
