# `make check` builds the bundle and two C programs, and runs them.
CFLAGS = -O2 -Wall -Wextra
PYTHON = python3
PTX = build/ptx/sm_80/fade.ptx
# Without a GPU, launch.c runs against the stand-in for the driver that Kairo's tests use.
GPU = $(wildcard /dev/nvidiactl)
STAND_IN = PYTHONPATH=../../tests $(PYTHON) -m cuda.host

.PHONY: check clean
check: build/stream $(if $(GPU),build/launch,build/launch.so)
	build/stream
	$(if $(GPU),build/launch,$(STAND_IN) run build/libcuda.so.1 build/launch.so) $(PTX)

build/manifest.json:
	+kairo build --depfile build/kairo.d
-include build/kairo.d

build/stream: stream.c build/manifest.json
	$(CC) $(CFLAGS) $< -Ibuild/include -Lbuild/cpu -lkairo_Echo -Wl,-rpath,'$$ORIGIN/cpu' -o $@

build/launch: launch.c driver.h | build/manifest.json
	$(CC) $(CFLAGS) $< -l:libcuda.so.1 -o $@

build/launch.so: launch.c driver.h build/libcuda.so.1
	$(CC) $(CFLAGS) -shared -fPIC $< build/libcuda.so.1 -Wl,--no-undefined -o $@

build/libcuda.so.1: | build/manifest.json
	$(STAND_IN) build build

clean:
	$(RM) -r build
