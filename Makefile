# Every target creates the environments that it needs, in the user's cache folder.
SHELL := bash
python = "$$(scripts/environment $(1))/bin/python"
export PYTHONDONTWRITEBYTECODE := 1

# Each is a folder of tests/ and an environment of environments/.
SUITES := caffe onnx tensorflow
PYTEST ?= --numprocesses auto

.PHONY: build environments test test-unit test-corpus lint format bench clean

build:
	@scripts/build

environments:
	@for name in lint $(SUITES); do scripts/environment $$name || exit; done

test: test-unit $(SUITES:%=test-%)

test-unit:
	@scripts/build unit_tests
	build/bin/unit_tests --gtest_brief=1

# Real public models, which are kept outside the repository: a folder of cases for each format that has a suite.
# The two that are left out use TensorFlow's dataflow control flow, which is refused.
test-corpus: build
	$(call python,onnx) $(CHECK_CASES) --converter build/bin/netgraft \
	  $(filter-out %/kws_basic_lstm_s %/kws_gru_s,$(wildcard $(SUITES:%=$(CORPUS)/%/*)))

test-%: build
	$(call python,$*) -m pytest tests/$* $(PYTEST)

lint: build
	@$(call python,lint) scripts/lint.py $(FILES)

format:
	@$(call python,lint) scripts/lint.py --fix $(FILES)

bench: $(SUITES:%=bench-%)

bench-%: build
	$(call python,$*) bench/$*_bench.py

clean:
	rm -rf build
