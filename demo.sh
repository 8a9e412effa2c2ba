#!/bin/sh
# Installs Kairo into .venv, builds the examples, and renders two of them into out/.
set -eu
cd "$(dirname "$0")"
python3 -m venv .venv
.venv/bin/python -m pip install --quiet .
mkdir -p out
.venv/bin/kairo build
.venv/bin/kairo run SimpleSynth --duration 2s -o mono=out/synth.wav
.venv/bin/python examples/inputs.py out
.venv/bin/kairo run Heat -i start=out/plate.npy -o temperature=out/heat.png
