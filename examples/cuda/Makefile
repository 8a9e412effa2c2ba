# `make` builds both profiles. `make run` needs a GPU and PyCUDA; `make run PROFILE=debug` checks bounds.
PROFILE = release
PYTHON = python3

.PHONY: all run clean
all: build-debug/manifest.json build-release/manifest.json

build-%/manifest.json:
	+kairo build --profile $* --depfile build-$*/kairo.d
-include $(wildcard build-*/kairo.d)

run: build-$(PROFILE)/manifest.json
	$(PYTHON) run.py build-$(PROFILE)

clean:
	$(RM) -r build-debug build-release
