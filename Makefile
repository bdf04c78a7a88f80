# Every target creates the environments that it needs, in the user's cache folder.
SHELL := bash
python = "$$(scripts/environment $(1))/bin/python"
export PYTHONDONTWRITEBYTECODE := 1

# Each is a folder of tests/ and an environment of environments/.
SUITES := onnx tensorflow
PYTEST ?= --numprocesses auto

.PHONY: build test test-unit lint format bench clean

build:
	@scripts/build

test: test-unit $(SUITES:%=test-%)

test-unit:
	@scripts/build unit_tests
	build/bin/unit_tests --gtest_brief=1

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
