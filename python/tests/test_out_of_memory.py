"""A call that runs out of memory raises, and the interpreter lives on."""

import pytest

CALLS = [
    "x[0]",
    "x.split(1)",
    "x.untyped_storage()",
    "w * x",
    "Same.apply(w)",
    "sw.from_dlpack(x.__dlpack__())",
    "sw.GroupLayout.uniform(2, 2, 2)",
    "sw.BucketPlan.make([x])",
    "sw.cost.DeviceProfile.builtin('H100')",
]


@pytest.mark.parametrize("call", CALLS)
def test_results_that_fill_the_address_space_end_in_an_exception(run_python, call):
    script = f"""
        import resource
        import stridewise as sw

        class Same(sw.autograd.Function):
            forward = backward = staticmethod(lambda ctx, x: x)

        sw.set_num_threads(1)
        x, w = sw.zeros(64), sw.zeros(64).requires_grad_()
        unlimited = resource.getrlimit(resource.RLIMIT_AS)
        expected = MemoryError, RuntimeError  # Built in the `except`, this would need memory.
        for spare in range(1, 4):
            kept = [None] * 200_000
            with open("/proc/self/statm") as sizes:
                used = int(sizes.read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), unlimited[1]))
            try:
                for i in range(len(kept)):
                    kept[i] = {call}
            except expected:
                del kept
                print("raised")
            resource.setrlimit(resource.RLIMIT_AS, unlimited)
        print(x[1].item())
    """
    assert run_python(script).split() == ["raised"] * 3 + ["0.0"]
