PYTHON ?= python3
BIN := .venv/bin
DATA ?= $(SIGNREEL_TEST_DATA)
CLIPS ?= $(DATA)/signers
PEER ?= out/video2dataset
HOLISTIC ?= out/holistic
SOUND ?= $(DATA)/signers
JOBS ?= 2
GPU_PYTHON ?= $(if $(wildcard .venv/.stack),$(BIN)/python,$(PYTHON))
BIOME := npx --yes @biomejs/biome@2.6.9

# Each of the JOBS processes has a core to itself, so more threads in PyTorch or NumPy would only wait for each other.
# Work stealing leaves a file's tests together, and so their fixtures are seldom built twice.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(JOBS) --dist worksteal

.PHONY: demo test test-stack test-cluster test-gpu bytecode lint reference footage speed benchmarks benchmarks-training

demo: .venv/.runtime
	$(BIN)/signreel demo out/demo

test: bytecode
	$(PYTEST) -m "not stack and not cluster"

# Needs Chromium, micromamba and sctk on PATH, and a C++ compiler and CMake for dlib, whose first build takes minutes.
# One test puts three workers in network namespaces, which takes root and iproute2.
test-stack: .venv/.stack $(BIN)/weed bytecode
	$(PYTEST) -m stack

# Needs all that test-stack does, and Debian's slurm-wlm and munge.
test-cluster: .venv/.stack $(BIN)/weed bytecode
	$(PYTEST) $(addprefix tests/stack/test_,object_stores.py store_faults.py cluster.py slurm.py)

# This installs nothing, so that it runs with a machine's own PyTorch and with no network.
test-gpu:
	$(GPU_PYTHON) tests/gpu_check.py

# Under PYTHONDONTWRITEBYTECODE, each process that a test starts would otherwise compile all of signreel again.
bytecode: .venv/.dev
	$(BIN)/python -m compileall -q src

# Needs npm on PATH, which fetches the linter for the review page's scripts and styles.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) check --error-on-warnings

reference: .venv/.runtime
	$(BIN)/python docs/make_reference.py

footage:
	$(if $(DATA),,$(error set SIGNREEL_TEST_DATA to the folder of real footage))

speed: footage .venv/.stack
	@$(BIN)/python benchmarks/flow.py "$(CLIPS)" && echo
	@$(BIN)/python benchmarks/prepare.py "$(CLIPS)" && echo
	@$(BIN)/python benchmarks/commands.py "$(CLIPS)" "$(DATA)/scenes" one && echo
	@$(BIN)/python benchmarks/reruns.py "$(CLIPS)" && echo
	@$(BIN)/python benchmarks/peer.py "$(CLIPS)" "$(PEER)"

benchmarks: speed $(BIN)/weed
	$(BIN)/python benchmarks/framing.py "$(DATA)"
	$(BIN)/python benchmarks/handheld.py "$(DATA)" out/benchmarks/handheld
	$(BIN)/python benchmarks/doubts.py $(SOUND) out/benchmarks/handheld
	$(BIN)/python benchmarks/splices.py out/benchmarks/splices $(SOUND)
	$(BIN)/python benchmarks/doubts.py out/benchmarks/splices --keep frames
	$(BIN)/python benchmarks/people.py "$(DATA)" "$(CLIPS)"
	$(BIN)/python benchmarks/landmarks.py "$(HOLISTIC)" "$(DATA)/signers"
	$(BIN)/python benchmarks/carrying.py "$(CLIPS)"
	$(BIN)/python benchmarks/matting.py "$(DATA)"
	$(BIN)/python benchmarks/copying.py "$(CLIPS)"
	$(BIN)/python benchmarks/removing.py
	$(BIN)/python benchmarks/packed.py "$(CLIPS)"
	$(BIN)/signreel prepare "$(CLIPS)" out/benchmarks/set --keep frames,landmarks
	$(BIN)/python benchmarks/trimming.py out/benchmarks/trimming out/benchmarks/set
	$(BIN)/python benchmarks/labels.py --digits "$(DATA)" --scale
	$(BIN)/python benchmarks/signers.py
	$(BIN)/python benchmarks/review.py out/benchmarks/set out/benchmarks/review
	$(BIN)/python benchmarks/lag.py --seed 77 --trials 100
	$(BIN)/python benchmarks/formats.py "$(CLIPS)"
	$(BIN)/python benchmarks/loading.py "$(CLIPS)"
	$(BIN)/python benchmarks/commands.py "$(CLIPS)" "$(DATA)/scenes" many
	$(BIN)/python benchmarks/scale.py "$(DATA)"
	$(BIN)/python benchmarks/million.py out/benchmarks/million

benchmarks-training: footage .venv/.stack
	$(if $(and $(SCENES),$(SIGNS)),,$(error set SCENES and SIGNS to the folders that docs/benchmarks.md describes))
	$(BIN)/python benchmarks/fingerspelling.py "$(DATA)" out/benchmarks
	$(BIN)/python benchmarks/continuous.py "$(DATA)" out/benchmarks --test-scenes "$(SCENES)"
	$(BIN)/python benchmarks/small_corpora.py "$(DATA)" out/benchmarks --signs "$(SIGNS)"
	$(BIN)/python benchmarks/few_signers.py "$(DATA)" out/benchmarks --parts digits letters --seed 101
	$(BIN)/python benchmarks/confidence.py "$(DATA)" out/benchmarks --signs "$(SIGNS)" --seed 101
	$(BIN)/python benchmarks/landmark_step.py

.venv/.runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

$(BIN)/weed: | .venv/.runtime
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/seaweedfs --override-channels --channel conda-forge seaweedfs
	ln -sf ../seaweedfs/bin/weed $@

.venv/.dev: .venv/.runtime
	$(BIN)/pip install --quiet --group dev
	touch $@

.venv/.stack: .venv/.dev
	$(BIN)/pip install --quiet --editable ".[aws,dask,dlib,gcp,tfds,train]" --group stack
	touch $@
