# Every target first installs what it lacks (scripts/bootstrap.sh). CMake does the building.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

# Tests stay out of a build folder until they are first asked for, since they need more packages.
configure = test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja -DREWARP_TESTS=OFF $(CMAKE_FLAGS)
build = cmake --build $(BUILD) --parallel $(JOBS)

.PHONY: build-windows windows test-windows all apps demo port-demo test test-amd test-rocm test-port test-vulkan test-runtimes bench-amd bench-maths build-tests sanitize lint bench install package clean
.NOTPARALLEL:

all:
	scripts/bootstrap.sh
	$(configure)
	$(build)

demo: all
	$(build) --target edges_program
	$(BUILD)/bin/rewarp run -- $(BUILD)/examples/edges $(BUILD)/edges.png

port-demo: GPU ?= gfx1100
port-demo: all
	scripts/install-hip.sh
	$(BUILD)/bin/rewarp port examples/contrast -o $(BUILD)/contrast --build $(GPU)
	$(BUILD)/bin/rewarp run --device sim:$(GPU) -- $(BUILD)/contrast/hip-build/$(GPU)/contrast $(BUILD)/contrast.ppm

build-tests:
	scripts/bootstrap.sh test
	cmake -S . -B $(BUILD) -G Ninja -DREWARP_TESTS=ON $(CMAKE_FLAGS)
	$(build)

test: build-tests
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)

test-amd: build-tests
	python3 tests/driver/device/gpu/matrix.py --build $(BUILD) $(MATRIX_FLAGS)

test-rocm: build-tests
	scripts/install-rocm.sh
	sh tests/math/rocm/real.sh $(BUILD) $(ROCM_FLAGS)

test-port: build-tests
	scripts/install-rocm.sh
	.deps/venv/bin/pip install --quiet meson
	tests/tools/port/longer.sh $(BUILD)

test-vulkan: build-tests
	python3 tests/driver/device/vulkan/suites.py --build $(BUILD) $(VULKAN_FLAGS)

test-runtimes: build-tests
	scripts/bootstrap.sh runtimes
	$(build) --target test_runtimes

bench-amd: build-tests
	$(build) --target bench_hip_hip
	python3 bench/gpu.py hip --build $(BUILD) $(BENCH_FLAGS)

bench-maths: build-tests
	$(build) --target bench_shapes
	python3 bench/maths.py --build $(BUILD) $(BENCH_FLAGS)

sanitize:
	scripts/bootstrap.sh test
	set -e; for kind in address thread; do \
	  cmake -S . -B $(BUILD)-$$kind -G Ninja -DCMAKE_BUILD_TYPE=None -DREWARP_SANITIZE=$$kind $(CMAKE_FLAGS); \
	  cmake --build $(BUILD)-$$kind --parallel $(JOBS) --target driver_test; \
	  ctest --test-dir $(BUILD)-$$kind --output-on-failure -R '^driver_test$$'; \
	done

lint: build-tests build-windows
	scripts/bootstrap.sh lint
	scripts/lint.sh $(BUILD)

bench: all
	scripts/bootstrap.sh bench
	cmake $(BUILD)
	$(build) --target benchmarks
	python3 bench/run.py --build $(BUILD) $(BENCH_FLAGS)

apps: all
	python3 apps/run.py --build $(BUILD) $(APPS_FLAGS)

# ccache needs this in order to work with precompiled headers.
build-windows test-windows: export CCACHE_SLOPPINESS = pch_defines,time_macros
build-windows:
	scripts/bootstrap.sh windows
	test -f $(BUILD)-windows/build.ninja || cmake -S . -B $(BUILD)-windows -G Ninja --toolchain cmake/MinGW.cmake $(CMAKE_FLAGS)
	cmake --build $(BUILD)-windows --parallel $(JOBS)

windows: build-windows
	python3 scripts/package.py --build $(BUILD)-windows

test-windows: build-windows
	scripts/bootstrap.sh wine
	cmake --build $(BUILD)-windows --parallel $(JOBS) --target windows_tests $(if $(REWARP_TEST_FULL),conformance)
	REWARP_TEST_BUILD=$(BUILD)-windows .deps/venv/bin/pytest -q -p no:cacheprovider tests/windows $(PYTEST_FLAGS)

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

package:
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) python3 scripts/package.py --output $(BUILD)/packages

clean:
	rm -rf $(BUILD)
