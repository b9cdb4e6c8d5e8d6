"""The GIL, other threads, forks and the end of the interpreter."""

import contextlib
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import stridewise as sw


@pytest.fixture(autouse=True)
def restore_settings():
    threads, interval = sw.get_num_threads(), sys.getswitchinterval()
    yield
    sw.set_num_threads(threads)
    sys.setswitchinterval(interval)


def test_the_thread_count_changes_no_result(counting):
    source = counting(1000).expand(1000, 1000).transpose(0, 1)
    for asked, given in (1, 1), (3, 3), (10**6, 64):
        sw.set_num_threads(asked)
        assert sw.get_num_threads() == given
        assert source.contiguous()[:, -1].tolist() == list(range(1000))


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: x.clone(),
        lambda x: x.fill_(1),
        lambda x: x.to(sw.bfloat16),
        lambda x: x.transpose(0, 1).reshape(-1),
        lambda x: sw.cat([x, x]),
        lambda x: sw.flatten_dense_tensors([x]),
        lambda x: sw.quantize_mx(x),
    ],
)
def test_kernels_release_the_gil(kernel):
    x = sw.zeros(1024, 1024)
    sys.setswitchinterval(1000)  # Now the GIL changes hands only where it is released.
    start, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: start.wait() and ran.set())
    other.start()
    start.set()
    deadline = time.monotonic() + 10
    while not ran.is_set() and time.monotonic() < deadline:
        kernel(x)
    assert ran.is_set()
    other.join()


def test_a_tensor_may_be_resized_and_released_under_running_kernels():
    x = sw.zeros(1 << 18)
    deadline = time.monotonic() + 1

    def repeat(action):
        successes = 0
        while time.monotonic() < deadline or not successes:
            with contextlib.suppress(RuntimeError):
                action()
                successes += 1

    def read():
        assert x.clone()[-1].item() in (0, 1)

    def release():
        x.untyped_storage().resize_(0).resize_(4 << 18)

    def resize():
        x.resize_(1 << 17).resize_(1 << 18)
        sw.set_num_threads(2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(repeat, [read, lambda: x.fill_(1), release, resize]))


BUSY_DAEMONS = """
    import os, threading, time
    import stridewise as sw

    class Slow:
        def __dlpack__(self, **keywords):
            time.sleep(0.0001)
            return x.__dlpack__(**keywords)

    def forever(work):
        def loop():
            while True:
                work()
        threading.Thread(target=loop, daemon=True).start()

    sw.set_num_threads(2)
    x, y = sw.zeros(1 << 20), sw.zeros(1 << 20)
    forever(y.clone)
    forever(lambda: sw.from_dlpack(Slow()))
    time.sleep(0.05)
"""


def test_the_interpreter_may_exit_while_daemons_are_in_kernels(run_python):
    for _ in range(5):
        assert run_python(BUSY_DAEMONS + "    print('done')") == "done"


def test_a_forked_child_inherits_no_pin_and_runs_kernels(run_python):
    script = """
    def child():
        y.untyped_storage().resize_(0).resize_(4 << 20)
        first = y.fill_(2).clone()[-1].item()
        sw.set_num_threads(2)
        return int(first + y.clone()[-1].item())

    codes = set()
    for _ in range(10):
        codes.add(os.waitstatus_to_exitcode(os.waitpid(os.fork() or os._exit(child()), 0)[1]))
    print(codes)
    """
    assert run_python(BUSY_DAEMONS + script) == "{4}"


@pytest.mark.parametrize("spare_mib", [2, 12, 30])
def test_kernels_run_on_the_threads_that_can_start(run_python, spare_mib):
    script = f"""
    import os, resource
    import stridewise as sw

    sw.set_num_threads(1)
    x = sw.zeros(1 << 21)
    sw.set_num_threads(64)
    threads = lambda: len(os.listdir("/proc/self/task"))
    mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (mapped + ({spare_mib} << 20), before[1]))
    x.fill_(2)
    resource.setrlimit(resource.RLIMIT_AS, before)
    print(threads() < 64, x.sum().item() == 1 << 22, threads() >= 64)
    """
    assert run_python(script) == "True True True"


@pytest.mark.parametrize("call", ["x.clone()", "x[0]", "tables.lookup(indices, offsets, out=x)"])
def test_a_call_on_an_exhausted_heap_raises(run_python, call):
    script = f"""
    import ctypes, os, resource
    import stridewise as sw

    sw.set_num_threads(4)
    x, tables = sw.empty(64, 4096), sw.EmbeddingTables.zeros([(1, 4096)], bits=8)
    indices, offsets = sw.zeros(0, dtype=sw.int64), sw.zeros(65, dtype=sw.int64)
    call = lambda: {call}
    malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", ctypes.CDLL(None)))
    sizes = [1 << 16, *range(1024, 0, -16)]
    resource.setrlimit(resource.RLIMIT_AS, (0, 0))
    for size in sizes:
        while malloc(size):
            pass
    try:
        call()
    except (MemoryError, RuntimeError):
        os.write(1, b"raised")
    os._exit(0)
    """
    assert run_python(script) == "raised"
