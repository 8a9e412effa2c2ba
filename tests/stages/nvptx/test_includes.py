"""The headers that a `.cu` source reads, and those whose absence it relies on."""

import numpy as np
import pytest

KERNEL = '\nextern "C" __global__ void k(int* y) { *y = N; }'


def value(made):
    made.build().load()["k"](y := np.zeros(1, np.int32))
    return y[0]


@pytest.mark.parametrize(
    "probe",
    [
        '#if __has_include("sub/tuned.h")',
        '#define NAME "sub/tuned.h"\n#if __has_include(NAME)',
        "#define HAS(name) __has_include(#name)\n#if HAS(sub/tuned.h)",
    ],
)
def test_has_include_follows_a_header_that_comes_and_goes(cuda_project, probe):
    made = cuda_project(f"{probe}\n#define N 2\n#else\n#define N 1\n#endif{KERNEL}")
    assert value(made) == 1
    header = made.write("sub/tuned.h", "")
    assert value(made) == 2
    header.unlink()
    assert value(made) == 1


def test_a_new_header_earlier_on_the_path_takes_over(cuda_project):
    source = '#define CONFIG "n.h"\n#include CONFIG\n#include "iso646.h"' + KERNEL
    made = cuda_project(source, 'include_dirs = ["first", "../last"]')
    for number, path in enumerate(("../last/n.h", "first/n.h", "n.h")):
        made.write(path, f"#define N {number}")
        assert value(made) == number
    made.write("iso646.h", "#undef N\n#define N 9")
    assert value(made) == 9


def test_a_header_in_a_linked_folder_finds_that_folders_neighbour(cuda_project):
    made = cuda_project('#include "lib/gain.h"' + KERNEL)
    made.write("n.h", "#define N 100")
    for number in (1, 2):
        made.write(f"v{number}/lib/gain.h", '#include "../n.h"')
        made.write(f"v{number}/n.h", f"#define N {number}")
    for number in (1, 2):
        (made.root / "lib").unlink(missing_ok=True)
        (made.root / "lib").symlink_to(f"v{number}/lib")
        assert value(made) == number
    made.write("v2/n.h", "\n#error stop")
    assert "v2/n.h:2" in made.refused("build")


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_header_of_any_name_and_encoding_is_followed(cuda_project, encoding):
    made = cuda_project('#include "a b#$é.h"' + KERNEL)
    for number in (1, 2):
        (made.root / "a b#$é.h").write_text(f"// © Müller\r\n#define N {number}\r\n", encoding)
        assert value(made) == number


def test_neither_the_clock_nor_the_folder_reaches_the_code(cuda_project):
    made = cuda_project(
        '__global__ void k() { printf(__DATE__ " " __TIME__ " " __TIMESTAMP__ " " __FILE__); }'
    )
    made.build()
    assert (
        "Jan  1 1970 00:00:00 Thu Jan  1 00:00:00 1970 project/k.cu" in (made.root / "final.ll").read_text()
    )
