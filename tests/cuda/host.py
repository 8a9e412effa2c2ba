"""Runs a C program, built as a shared object, against the stand-in: `build FOLDER`, or `run DRIVER PROGRAM
...`."""

import ctypes
import os
import sys
from pathlib import Path

from cuda.stand_in import StandIn

if __name__ == "__main__":
    action, place, *words = sys.argv[1:]
    if action == "build":
        StandIn.compile(Path(place))
    else:
        StandIn(Path(place).absolute())
        arguments = (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words))
        sys.exit(ctypes.CDLL(Path(words[0]).absolute()).main(len(words), arguments))
