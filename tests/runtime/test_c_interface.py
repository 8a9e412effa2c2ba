"""A C program against the generated headers and a library."""

import shutil
import subprocess
from pathlib import Path

import pytest

EXPECTED = """\
1: the handle is NULL
1: the handle is NULL
1 2 3, 10 20 30
1 2 3, 10 -2 -3
1: events[0] is at sample 5: out of order, or outside this block
1: events[0] names a param or an instance that does not exist
1: events[0] names an instance, but the i32 'offset' is the same for all
1: args is NULL
1: args.size is 8, not 136: the header is not this library's
1: args.samples is -1, which is not a length
1: args.events is NULL, but args.event_count is 1
1: the data of 'x' is NULL
1: axis 0 of 'x' is -3, which is not a length
1: the data of 'y' is NULL
1: axis 0 of the output 'y' is 3 long, not 2
1: the stride of the output 'y' is 0, but an instance has 3 elements
1 2 3, -1 -2 -3
1: the stream has been flushed; reset it to start again
2 4 6, 2 4 6
1 2 3, -1 -2 -3
"""


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -std=c++11 -x c++"])
def test_a_program_streams_blocks_and_is_told_its_faults(folder, tmp_path, compiler):
    command = compiler.split()
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    source, program, libraries = Path(__file__).with_name("caller.c"), tmp_path / "caller", folder / "cpu"
    command += ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{folder / 'include'}", source, "-o", program]
    subprocess.run([*command, f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lkairo_Gain"], check=True)
    assert subprocess.check_output([program], text=True, timeout=60) == EXPECTED
