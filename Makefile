# Every target creates the environments that it needs, in the user's cache folder.
SHELL := bash
python = "$$(scripts/environment $(1))/bin/python"
export PYTHONDONTWRITEBYTECODE := 1

# Each is a folder of tests/ and an environment of environments/. Paddle's tests run in Paddle 2 as well.
# Keras's are among TensorFlow's, and TF.js's among TFLite's.
FORMATS := caffe huggingface onnx paddle tensorflow tflite torch
SUITES := $(FORMATS) browser litert paddle2 tensorrt x2paddle
# A folder with a package's name would hide that package.
folder.litert := to_tflite
folder.paddle2 := paddle
folder.tensorrt := engines
folder.torch := pytorch
folder.x2paddle := x2paddle_compat
# A suite that has no environment of its own.
environment.huggingface := torch
environment.tflite := tensorflow
environment_of = $(or $(environment.$(1)),$(1))
PYTEST ?= --numprocesses auto --dist worksteal

.PHONY: build release wheel dist environments test test-unit test-install test-manual test-corpus test-models test-gpu
.PHONY: test-long test-programs test-packages test-libcxx test-engines fuzz lint format docs bench bench-small clean

build:
	@scripts/build

release:
	@scripts/build --preset release

wheel:
	$(call python,lint) -m pip wheel --quiet --no-deps --wheel-dir dist .

dist:
	$(call python,lint) scripts/bundle.py

environments:
	@for name in lint $(foreach suite,$(SUITES),$(call environment_of,$(suite))); do scripts/environment $$name || exit; done

test: test-unit $(SUITES:%=test-%) test-manual test-install

test-unit:
	@scripts/build --preset sanitized unit_tests
	ASAN_OPTIONS=detect_container_overflow=0 LSAN_OPTIONS=suppressions=tests/unit/foreign_leaks.txt \
	  build/sanitized/bin/unit_tests --gtest_brief=1

# One at a time, since they share the build folder.
test-install: build
	$(call python,onnx) -m pytest tests/install

# The wheel, the tarball and pip from git, which need the release build.
test-packages: build
	$(call python,onnx) -m pytest -m long tests/install

test-libcxx:
	@scripts/build --preset libcxx netgraft_cli netgraft_api

# Real public models, which are kept outside the repository: a folder of cases for each format that has a suite.
test-corpus: build
	$(call python,onnx) $(CHECK_CASES) --converter build/bin/netgraft $(CORPUS) $(wildcard $(CORPUS)-edge)
	$(call python,litert) $(CHECK_CASES) --converter build/bin/netgraft --to tflite $(wildcard $(CORPUS)/onnx)
	PYTHONPATH=tests $(call python,paddle) tests/paddle/compare_corpus.py $(CORPUS)/paddle
	PYTHONPATH=tests $(call python,paddle) tests/paddle/write_corpus.py $(dir $(wildcard $(CORPUS)/*/*/case.json))

# An engine of each real model, with its parsed network checked on the CPU.
test-engines: build
	PYTHONPATH=tests $(call python,tensorrt) tests/engines/build_corpus.py $(dir $(wildcard $(CORPUS)*/*/*/case.json))

# Whole networks of every family, and pretrained ones from Hugging Face. They are too slow for `make test`.
test-models: build
	$(call python,torch) -m pytest tests/models/test_{torch,half_precision,transformers}.py $(PYTEST)
	$(call python,tensorflow) -m pytest tests/models/test_keras.py $(PYTEST)
	$(call python,optimum) -m pytest tests/models/test_consumers.py $(PYTEST)

# The property tests with many seeds, and the sweeps at every size.
test-long: build
	$(call python,torch) -m pytest -m long tests/huggingface tests/pytorch $(PYTEST)
	$(call python,tensorflow) -m pytest -m long tests/tensorflow $(PYTEST)
	$(call python,paddle) -m pytest -m long tests/paddle $(PYTEST)
	$(call python,paddle2) -m pytest -m long tests/paddle $(PYTEST)
	$(call python,onnx) -m pytest -m long tests/onnx tests/manual $(PYTEST)
	SEEDS=0:500 $(call python,tensorrt) -m pytest -m 'long or not long' tests/engines $(PYTEST)
	SEEDS=0:2000 $(call python,litert) -m pytest -m 'long or not long' tests/to_tflite $(PYTEST)
	SEEDS=0:2500 $(call python,onnx) -m pytest tests/onnx/test_random_graphs.py $(PYTEST)
	SEEDS=0:2000 $(call python,paddle) -m pytest tests/paddle/test_writing_random.py $(PYTEST)
	SEEDS=0:160 SWEEP=all $(call python,torch) -m pytest tests/pytorch/test_{new_sizes,sweeps}.py $(PYTEST)
	SEEDS=0:100 SWEEP=all $(call python,tensorflow) -m pytest tests/tensorflow/test_{new_sizes,size_sweeps}.py $(PYTEST)
	SWEEP=all $(call python,paddle) -m pytest tests/paddle/test_sweeps.py $(PYTEST)

# Builds engines and runs them, which needs an NVIDIA GPU. GPU_PYTHON may name a Python with classic TensorRT.
test-gpu: build
	$(or $(GPU_PYTHON),$(call python,tensorrt)) -m pytest tests/gpu

test-onnx: test-programs
test-programs: build
	@scripts/build failing_calls with_toy_format

test-manual: build
	$(call python,onnx) -m pytest tests/manual

test-%: build
	$(call python,$(call environment_of,$*)) -m pytest tests/$(or $(folder.$*),$*) $(PYTEST)

# Ten minutes for each parser. FUZZ may hold --seconds and the names of targets.
fuzz: build/fuzz/tests
	@scripts/build --preset sanitized fuzzer
	$(call python,lint) scripts/fuzz.py $(FUZZ)

build/fuzz/tests:
	mkdir -p $@
	for name in $(FORMATS) paddle2; do \
	  $(MAKE) test-$$name PYTEST="$(PYTEST) --basetemp $@/$$name -o tmp_path_retention_policy=all" || exit; done

lint:
	@$(call python,lint) scripts/lint.py $(FILES)

format:
	@$(call python,lint) scripts/lint.py --fix $(FILES)

# The parts of the manual that are generated.
docs: build
	$(call python,lint) scripts/generate_docs.py

bench: $(FORMATS:%=bench-%) bench-to_tflite bench-x2paddle bench-transformers bench-scale bench-large bench-small bench-limits

bench-small: release
	WIDTH=768 $(call python,onnx) bench/large_bench.py --layers 300 --runs 9 onnx

bench-%: release
	$(call python,$(or $(BENCH_ENVIRONMENT),$*)) bench/$*_bench.py

bench-scale bench-large bench-limits: BENCH_ENVIRONMENT := onnx
bench-huggingface: BENCH_ENVIRONMENT := optimum
bench-paddle: BENCH_ENVIRONMENT := paddle2
bench-tflite: BENCH_ENVIRONMENT := tensorflow
bench-to_tflite: BENCH_ENVIRONMENT := litert
bench-transformers: BENCH_ENVIRONMENT := transformer-peers

clean:
	rm -rf build
