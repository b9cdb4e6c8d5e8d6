"""The package's CUDA path, with the host executor in place of a GPU."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("cuda_program.py")


def check(function):
    command = ["stridewise", "cuda-check", "--json", "--allow-leaks", sys.executable, PROGRAM]
    done = subprocess.run([*command, function], capture_output=True, text=True, check=False)
    return done, json.loads(done.stdout)


@pytest.mark.parametrize(
    "function",
    [
        "expert_layer",
        "into_given_memory",
        "objects_stay_on_their_gpu",
        "pytorchs_stream",
        "foreign_memory_outlives_the_kernel",
        "bad_input",
    ],
)
def test_it_is_right_and_clean(function):
    done, report = check(function)
    assert (done.returncode, report["findings"]) == (0, []), done.stderr
    assert report["kernels_run"] > 0


def test_a_missing_wait_would_be_seen():
    done, _ = check("a_consumer_that_does_not_wait")
    assert "assert got.tolist() ==" in done.stderr


def test_without_a_driver_a_cuda_tensor_is_refused(run_python):
    script = """
        import ctypes.util, stridewise as sw

        class OnGpu:
            def __dlpack_device__(self):
                return 2, 1000

            def __dlpack__(self, **keywords):
                capsule = sw.zeros(1).__dlpack__()
                get = ctypes.pythonapi.PyCapsule_GetPointer
                get.restype = ctypes.POINTER(ctypes.c_int)
                words = get(ctypes.py_object(capsule), b"dltensor")
                words[2], words[3] = self.__dlpack_device__()
                return capsule

        try:
            sw.from_dlpack(OnGpu())
        except (RuntimeError, ValueError) as error:
            print(error)
    """
    assert any(cause in run_python(script) for cause in ("no NVIDIA driver", "no device 1000"))
