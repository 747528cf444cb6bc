# make demo | test | test-quick | test-all | test-vllm | lint | format | sanitize | fuzz | site.
# The one prerequisite is micromamba, mamba or conda.
# The environment and the compiler's cache stay outside the checkout, so that every checkout shares them.

FUSIBLE_HOME ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/fusible
ENV := $(FUSIBLE_HOME)/env
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)

export PATH := $(ENV)/bin:$(PATH)
export CCACHE_DIR ?= $(FUSIBLE_HOME)/ccache
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1
# Protobuf's library is built without the sanitizer, and grows containers and arenas behind its back.
sanitize fuzz: export ASAN_OPTIONS := detect_container_overflow=0:allow_user_poisoning=0
# LLVM's OpenMP runtime leaks 104 bytes when it probes the topology of some CPUs.
sanitize fuzz: export KMP_TOPOLOGY_METHOD := flat

# An environment is as good as its file's text, whichever checkout made it and when.
stamp = $(ENV)/.installed-$(firstword $(shell cat $(1) | cksum))
BASE_ENV := $(call stamp,environment.yml)
DEV_ENV := $(call stamp,environment.yml environment-dev.yml)
packages = $(shell sed -n "s/^  - \(.*\)/'\1'/p" $(1))
install = $(CONDA) $(1) --yes --quiet --prefix $(ENV) --override-channels --channel conda-forge

configure = cmake -B build -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH=$(ENV) -DCMAKE_C_COMPILER=$(ENV)/bin/gcc \
	-DCMAKE_CXX_COMPILER=$(ENV)/bin/g++ -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DFUSIBLE_WERROR=ON \
	-DFUSIBLE_BUILD_TESTS=$(1) -DFUSIBLE_BUILD_PYTHON=$(1)
sanitized = cmake -B $(1) -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH=$(ENV) -DCMAKE_C_COMPILER=$(ENV)/bin/clang \
	-DCMAKE_CXX_COMPILER=$(ENV)/bin/clang++ -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DFUSIBLE_SANITIZE=$(2)
comma := ,
# The seed of the slow tests that `make test` runs, or `all` or `none`.
SLOW ?= $(or $(shell git rev-parse HEAD),none)
FUZZ_SECONDS ?= 1800
VLLM_VERSIONS ?= 0.25.1 newest
cpp_files = $(shell git ls-files '*.h' '*.cpp' '*.cuh')

.PHONY: environment build build-all build-address demo test test-quick test-all test-vllm lint format sanitize fuzz site

build: $(BASE_ENV)
	test -f build/build.ninja || $(call configure,OFF)
	cmake --build build

# Prints where it is.
environment: $(BASE_ENV)
	@echo $(ENV)

build-all: $(DEV_ENV)
	$(call configure,ON)
	cmake --build build

demo: build
	python examples/demo.py

test: build-all
	ctest --test-dir build --output-on-failure --parallel $(shell nproc)
	python -m pytest --numprocesses $(shell nproc) --dist loadfile --slow=$(SLOW)

# For the inner loop: the C++ tests less the simulator and the long property tests, and a little of all the rest.
test-quick: build-all
	GTEST_FILTER='-*/sm_*:*/gfx*:*Random*:Planted.*:Matcher.*:Differential.*' \
		ctest --test-dir build --output-on-failure --parallel $(shell nproc)
	python -m pytest --quiet --numprocesses $(shell nproc) --dist loadfile \
		tests/patterns/test_standard_rules.py::test_the_rules_match_as_their_tests_say tests/onnx/test_traps.py \
		tests/cli/test_readme.py tests/cli/test_debugging_docs.py tests/python/test_python_page.py

test-all: SLOW := all
test-all: test

# Each release has an environment of its own, of about 9 GB. Inductor compiles with ours, and so needs its C++ runtime.
test-vllm: $(addprefix test-vllm-,$(VLLM_VERSIONS))

test-vllm-%: vllm = $(FUSIBLE_HOME)/vllm-$*
test-vllm-%: build-all
	test -x $(vllm)/bin/uv || { python -m venv $(vllm) && $(vllm)/bin/python -m pip install --quiet uv; }
	$(vllm)/bin/uv pip install --quiet --python $(vllm)/bin/python --upgrade-package vllm pytest \
		$(if $(filter newest,$*),vllm,vllm==$*)
	PATH=$(vllm)/bin:$$PATH LD_PRELOAD=$(ENV)/lib/libstdc++.so.6 python -m pytest tests/vllm

# `test-torch-newest`, or a release as in `test-torch-2.12.0`: the Python tests with PyTorch from PyPI, which takes 6 GB.
test-torch-%: torch = $(FUSIBLE_HOME)/torch-$*
test-torch-%: build-all
	test -x $(torch)/bin/uv || { python -m venv $(torch) && $(torch)/bin/python -m pip install --quiet uv; }
	$(torch)/bin/uv pip install --quiet --python $(torch)/bin/python --upgrade pytest onnx onnxruntime transformers \
		$(if $(filter newest,$*),torch,torch==$*)
	LD_PRELOAD=$(ENV)/lib/libstdc++.so.6 $(torch)/bin/python -m pytest tests/python

lint: build-all
	@clang-format --dry-run --Werror $(cpp_files)
	ruff check
	ruff format --check
	mypy
	tools/tidy

format: $(DEV_ENV)
	@clang-format -i $(cpp_files)
	ruff format

build-address: $(DEV_ENV)
	$(call sanitized,$@,address$(comma)undefined$(comma)fuzzer-no-link)
	cmake --build $@

# The tests left out bring a sanitizer or a memory limit of their own. ThreadSanitizer cannot see OpenMP's barriers.
sanitize: build-address
	ctest --test-dir build-address --output-on-failure --parallel $(shell nproc)
	FUSIBLE_BUILD=$(CURDIR)/build-address python -m pytest tests/cli tests/onnx tests/patterns \
		-k 'not out_of_bounds and not sixteen_gigabytes and not memory_limit'
	$(call sanitized,build-thread,thread)
	cmake --build build-thread --target test_rewrite test_runtime
	OMP_NUM_THREADS=1 ctest --test-dir build-thread --output-on-failure --tests-regex 'rewrite|runtime'

fuzz: build-address
	python tests/fuzz/seeds.py build-address/corpus
	cd build-address && for name in rules models; do \
		bin/fuzz_$$name corpus/$$name -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=60 || exit; done

# The manual. Each version of environment-docs.yml has an environment of its own.
site: ENV := $(FUSIBLE_HOME)/docs-$(firstword $(shell cksum environment-docs.yml))
site:
	$(if $(CONDA),,$(error Fusible needs micromamba, mamba or conda on the PATH))
	test -f $(ENV)/.installed || { $(call install,create) $(call packages,environment-docs.yml) && touch $(ENV)/.installed; }
	PATH=$(ENV)/bin:$$PATH NO_MKDOCS_2_WARNING=1 mkdocs build

$(BASE_ENV):
	$(if $(CONDA),,$(error Fusible needs micromamba, mamba or conda on the PATH. micromamba is one file: \
		see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html))
	$(call install,$(if $(wildcard $(ENV)/conda-meta),install,create)) $(call packages,environment.yml)
	tools/notices keep $(ENV)
	touch $@

# ANTLR's runtime overwrites GoogleTest's files with an older version's, so GoogleTest is installed once more.
$(DEV_ENV): | $(BASE_ENV)
	$(call install,install) $(call packages,environment.yml environment-dev.yml)
	$(call install,install) --force-reinstall --no-deps $(filter 'gtest=%,$(call packages,environment-dev.yml))
	tools/notices keep $(ENV)
	touch $@
