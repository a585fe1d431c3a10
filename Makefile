# The targets run in the Python that PYTHON names, as it is. By default that is python3 if it has all that
# they need, and otherwise .venv, where hipval is installed with the CuPy that fits this machine.

EXTRA := $(shell python3 -I hipval/runtime/machine.py)
NEEDED := hipval, hypothesis, matplotlib, safetensors, xdist$(if $(EXTRA),; import cupy)
PYTHON := $(shell python3 -c 'import $(NEEDED)' 2>/dev/null && echo python3 || echo .venv/bin/python)
COMMA := ,
INSTALLED := $(if $(filter .venv/%,$(PYTHON)),.venv/installed)
# Each worker has a core, and a pool of BLAS threads in every one of them would only spin.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n auto --maxprocesses 8

.PHONY: check test test-full lint bench sanitize

check: $(INSTALLED)
	$(PYTHON) -m hipval check

test: $(INSTALLED)
	$(PYTEST)

test-full: $(INSTALLED)
	$(PYTEST) -m full
	for size in 64 32; do for path in packed cas; do \
	    HIPVAL_DEVICE=host HIPVAL_WAVE_SIZE=$$size HIPVAL_ATOMIC_PATH=$$path \
	    $(PYTEST) hipval/suite tests/test_atomic_add.py || exit; \
	done; done

lint: $(INSTALLED)
	$(if $(INSTALLED),$(PYTHON) -m pip install --quiet --editable '.[lint]')
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

bench: $(INSTALLED)
	PYTHONPATH=. $(PYTHON) benchmarks/speed.py

# NVIDIA only. Without CuPy's memory pool each array ends where its allocation does, so that an overrun shows.
# racecheck does not know locks, and is too slow for billions of elements.
# Neither it nor synccheck can follow the vendor kernels that PyTorch runs.
sanitize: sanitize-memcheck sanitize-racecheck sanitize-synccheck
sanitize-racecheck: CHOSEN := not pytorch and not 2_to_the_3 and not (array_in_shared_memory and not native)
sanitize-synccheck: CHOSEN := not pytorch
sanitize-%: $(INSTALLED)
	HIPVAL_DEVICE=gpu compute-sanitizer --tool $* --error-exitcode 1 --target-processes application-only \
	    $(PYTHON) -c 'import cupy, pytest; cupy.cuda.set_allocator(None); exit(pytest.main(["-qk", "$(CHOSEN)"]))'

.venv/installed: pyproject.toml
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[test$(if $(EXTRA),$(COMMA)$(EXTRA))]'
	touch $@
