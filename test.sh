#!/bin/sh
# Runs every check through tox, which it installs into .venv. Arguments go to tox: ./test.sh -e lint
set -eu
cd "$(dirname "$0")"
python3 -m venv .venv
.venv/bin/python -m pip install --quiet 'tox>=4.20'
exec .venv/bin/python -m tox run "$@"
