PYTHON ?= python3
VENV ?= .venv
IMAGES ?= 10000
RUNS ?= 3
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Test servers need no inlining or debug tables, and build sooner without. pip, on its one core, goes first.
GO_INSTALL := GOBIN=$(CURDIR)/.tools/bin GOGC=400 nice go install -gcflags='all=-l -dwarf=false' -ldflags=-w
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile

export NO_GCE_CHECK := true

.PHONY: setup demo test lint tools integration pins faults large-builds benchmark benchmark-full benchmark-timeline benchmark-rebuild benchmark-audit benchmark-scale benchmark-steps

demo: $(VENV)/.package
	$(BIN)/imagenet-beam demo --output demo-output

test: $(VENV)/.dev
	$(BIN)/python -m pytest $(PARALLEL)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs Go. Without fake-gcs-server, `make test` uses an emulator from PyPI that checks less.
tools: .tools/bin/fake-gcs-server

# Everything that the other targets install. With --jobs, the parts install side by side.
setup: $(VENV)/.dev tools

faults: $(VENV)/.dev tools
	IMAGENET_BEAM_SWEEP=all IMAGENET_BEAM_SCHEDULES=200 IMAGENET_BEAM_KILLS=50 IMAGENET_BEAM_MUTATIONS=600 \
		$(BIN)/python -m pytest -m 'not integration' --numprocesses 2 --dist worksteal tests/faults tests/imaging/test_baseline.py tests/dataset/test_reuse.py

large-builds: $(VENV)/.dev
	IMAGENET_BEAM_LARGE_BUILDS=40 $(BIN)/python -m pytest -m 'not integration' tests/faults/test_large_builds.py -k in_a_row
	IMAGENET_BEAM_LARGE_BUILDS=1 $(BIN)/python -m pytest -m slow --capture no tests/pipeline/test_element_sizes.py

benchmark: $(VENV)/.dev tools .tools/litdata
	$(BIN)/python -m benchmarks.compare --images $(IMAGES) --runs $(RUNS) $(if $(ONLY),--only $(ONLY))
	$(if $(ONLY),,$(BIN)/python -m benchmarks.readers)

benchmark-full:
	$(MAKE) benchmark IMAGES=50000 RUNS=1 ONLY="both serial gzip binary pillow opencv decode write unpack tenth"

benchmark-timeline: $(VENV)/.dev
	$(BIN)/python -m benchmarks.timeline --images $(IMAGES) $(FLAGS)

benchmark-rebuild: $(VENV)/.dev
	$(BIN)/python -m benchmarks.rebuild --runs $(RUNS)

benchmark-steps: $(VENV)/.dev .tools/torch/.ready
	$(BIN)/python -m benchmarks.own_code --runs $(RUNS)

benchmark-audit: $(VENV)/.dev
	$(BIN)/python -m benchmarks.audit

benchmark-scale: $(VENV)/.dev tools
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.memory --synthetic
	$(BIN)/python -m benchmarks.latency

$(VENV)/.package: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.package
	$(INSTALL) --editable '.[dev]'
	touch $@

.tools/bin/fake-gcs-server:
	$(GO_INSTALL) github.com/fsouza/fake-gcs-server@v1.56.1

include tests/integration/integration.mk

# Beside PyTorch's environment, which has its other dependencies. Only the benchmark needs it.
.tools/litdata: | $(TORCH)/.ready
	$(TORCH)/bin/python -m pip install --quiet --only-binary :all: --no-deps --constraint constraints.txt --target $@ \
		litdata==0.2.78 lightning-utilities==0.15.3 obstore==0.12.1 tifffile==2026.3.3 boto3 botocore jmespath s3transfer
