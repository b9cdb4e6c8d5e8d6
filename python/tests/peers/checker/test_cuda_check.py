"""`stridewise cuda-check`, as the wheel installs it, on a program that needs no toolkit."""

import json
import subprocess
import sys

import pytest

# Each thread of a block stores its index in one of four ints.
PROGRAM = '''
import ctypes as c, sys

PTX = b""".version 8.0 .target sm_80 .address_size 64
.entry Number(.param .u64 out) {
  .reg .b32 index; .reg .b64 at;
  ld.param.u64 at, [out]; mov.u32 index, %tid.x; mad.wide.u32 at, index, 4, at;
  st.global.u32 [at], index;
}"""

class Dim3(c.Structure):
    _fields_ = [(axis, c.c_uint) for axis in "xyz"]

cuda = c.CDLL("libcudart.so.13")
library, kernel, out = c.c_void_p(), c.c_void_p(), c.c_void_p()
numbers = (c.c_int * 4)()
cuda.cudaLibraryLoadData(c.byref(library), PTX, None, None, 0, None, None, 0)
cuda.cudaLibraryGetKernel(c.byref(kernel), library, b"Number")
cuda.cudaMalloc(c.byref(out), c.c_size_t(16))
arguments = (c.c_void_p * 1)(c.addressof(out))
block = Dim3(int(sys.argv[1]), 1, 1)
cuda.cudaLaunchKernel(kernel, Dim3(1, 1, 1), block, arguments, c.c_size_t(0), None)
cuda.cudaMemcpy(numbers, out, c.c_size_t(16), 2)
cuda.cudaFree(out)
print(list(numbers))
'''


@pytest.mark.parametrize(
    ("threads", "printed", "checks"),
    [(4, "[0, 1, 2, 3]", []), (5, "[0, 0, 0, 0]", ["out-of-bounds"])],
)
def test_the_installed_command_runs_and_checks_a_kernel(
    threads: int, printed: str, checks: list[str]
) -> None:
    program = [sys.executable, "-c", PROGRAM, str(threads)]
    done = subprocess.run(
        ["stridewise", "cuda-check", "--json", *program],
        capture_output=True,
        text=True,
        check=False,
    )
    report = json.loads(done.stdout)
    assert [finding["check"] for finding in report["findings"]] == checks
    assert report["kernels_run"] == 1
    assert printed in done.stderr
    assert done.returncode == len(checks)
