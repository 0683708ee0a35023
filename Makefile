# Every target first sets up what it needs, in .venv.

PYTHON ?= python3
OLDEST ?= python3.10
NEWEST ?= python3.15
VENV := .venv
BASE := requirements/base.txt
DEVELOPMENT := requirements/development.txt
FASTAI2 := fastai>=2.8,<2.9
# PyPI's torch for Linux brings gigabytes of CUDA libraries, which nothing here uses.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := $(VENV)/bin
RUN := PYTHONPATH=. $(BIN)/python
# Two suites run at once, and torch is very slow when its threads compete for cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q
# fastai 1 and 2 can't share a site-packages, nor can two versions of tokenizers. Each stands in a
# folder of its own, which PYTHONPATH selects.
OVERLAYS := $(VENV)/overlays
with = PYTHONPATH=$(CURDIR):$(CURDIR)/$(OVERLAYS)/$(1)
SUITES := test-v1 test-packaging test-portable test-v2 test-docs test-core test-huggingface \
	test-storage test-faults
VERSION_SUITES := test-v1 test-v2 test-core test-huggingface test-storage
OWN_DATA = $(if $(DATA),--data "$$DATA") $(if $(COLUMN),--text "$$COLUMN") $(if $(LABEL),--label "$$LABEL")
SIDE_BY_SIDE = $(MAKE) -j2 $(if $(findstring output-sync,$(.FEATURES)),-O) -k
COMPILED_SOURCES := $(shell find fastai_fasttok -name '*.pyx' -o -name '*.px[di]' -o -name '*.h')
COMPILED_SOURCES += fastai_fasttok/inspection/detokenizer.py

.PHONY: demo test $(SUITES) lint docs api benchmark equality fuzz \
	test-versions test-lowest test-newest test-platforms test-arm test-windows \
	test-windows-short

demo: $(VENV)/built  ## Stock fastai beside ours. CSV=file.csv COLUMN=text uses your own data.
	$(call with,v1) $(BIN)/python examples/demo.py $(if $(CSV),"$$CSV") $(if $(COLUMN),--text "$$COLUMN")

test: $(VENV)/base  ## Lint, types, the manual and every test.
	$(SIDE_BY_SIDE) lint docs $(SUITES)

lint docs api $(SUITES) benchmark equality fuzz test-platforms test-arm: $(VENV)/built $(VENV)/development

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs:
	$(BIN)/mkdocs build --strict --quiet

api:  ## Rewrites docs/api.md from the docstrings.
	$(RUN) -m tests.docs.api_page

test-core:
	$(PYTEST) tests/core tests/cubert

test-storage test-packaging test-docs test-faults:
	$(PYTEST) tests/$(@:test-%=%)

test-packaging: $(if $(shell command -v micromamba),$(VENV)/actionlint/bin/actionlint)

test-v1 test-v2:
	$(call with,$(@:test-%=%)) $(PYTEST) tests/$(@:test-%=%)

test-huggingface:
	$(PYTEST) tests/huggingface
	test ! -d $(OVERLAYS)/tokenizers1/tokenizers || $(call with,tokenizers1) $(PYTEST) tests/huggingface

test-portable:  # The plain loops in place of SSE2 and NEON, briefly, under AddressSanitizer and UBSan.
	$(RUN) -m tests.fuzz --build portable --seconds 15 --seed 0

benchmark:  ## Every table in docs/benchmarks.md, or ONLY="words v1". DATA=file uses yours.
	$(RUN) -m benchmarks $(ONLY) $(OWN_DATA)

equality:  ## Every row of the corpora or of DATA=file, against stock fastai 1 and 2.
	$(call with,v1) $(BIN)/python -m benchmarks.equality 1 $(OWN_DATA)
	$(call with,v2) $(BIN)/python -m benchmarks.equality 2 $(OWN_DATA)

fuzz:  ## The compiled engines against their references, under three sanitizers.
	$(RUN) -m tests.fuzz --seconds $(or $(SECONDS_EACH),60)

test-versions: test-lowest test-newest  ## Needs both Pythons: OLDEST=... NEWEST=...

test-lowest:
	$(SIDE_BY_SIDE) $(VERSION_SUITES) PYTHON=$(OLDEST) VENV=.venv-lowest FASTAI2=fastai==2.7.19 \
		BASE=requirements/lowest.txt DEVELOPMENT=requirements/lowest.txt

test-newest:
	$(SIDE_BY_SIDE) $(VERSION_SUITES) PYTHON=$(NEWEST) VENV=.venv-newest

test-platforms:  ## Resolves the metadata with pip, uv and Poetry, for every platform.
	$(PYTHON) -m venv .venv-resolvers
	.venv-resolvers/bin/pip install -q --upgrade pip poetry uv
	PATH="$(CURDIR)/.venv-resolvers/bin:$$PATH" $(PYTEST) tests/platforms

test-arm:  ## The kernel, compiled for 64-bit ARM and tested under emulation.
	tests/arm.sh

test-windows: $(VENV)/built  ## The five main suites on Windows CPython, under Wine. ONLY="core v2" NUMPY=1
	tests/windows.sh

test-windows-short: $(VENV)/built  ## What differs most on Windows: integers' sizes, paths and open files.
	ONLY= tests/windows.sh
	OVERLAYS="v2 numpy1" .venv-windows/run -m pytest -q tests/v2/test_folds.py \
		tests/core/test_word_ids.py tests/core/test_choosing_rows.py \
		tests/storage/test_inputs.py tests/storage/test_open_files.py

$(VENV)/actionlint/bin/actionlint: | $(VENV)/base
	-micromamba create -qy -p $(CURDIR)/$(VENV)/actionlint --override-channels -c conda-forge actionlint

$(VENV)/base: $(BASE)
	@echo "Installing torch, spaCy and the rest into $(VENV), once. This takes a few minutes."
	$(PYTHON) -m venv $(VENV_OPTIONS) $(VENV)
ifeq ($(shell uname),Linux)
	@# Where that index can't be reached, the usual one answers.
	-$(BIN)/pip install -q --no-deps --retries 0 --extra-index-url $(TORCH_INDEX) -c $< torch
endif
	$(BIN)/pip install -q -r $<
	$(BIN)/pip install -q --no-deps --upgrade --target $(OVERLAYS)/v1 fastai==1.0.61
	touch $@

$(VENV)/development: $(DEVELOPMENT) $(VENV)/base
	$(BIN)/pip install -q -r $<
	$(BIN)/pip install -q --no-deps --upgrade --target $(OVERLAYS)/v2 '$(FASTAI2)'
	$(BIN)/pip install -q --no-deps --upgrade --target $(OVERLAYS)/tokenizers1 \
		'tokenizers>=1.0,<1.1; python_version >= "3.11"'
	touch $@

$(VENV)/built: $(VENV)/base setup.py $(COMPILED_SOURCES)
	@echo "Compiling the kernel. This takes under a minute on two cores."
	FASTTOK_REQUIRE_COMPILER=1 $(BIN)/python setup.py -q build_ext --inplace
	touch $@
