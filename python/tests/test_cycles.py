"""The collector frees cycles that pass through a graph, and nothing that is still in use."""

import gc
import sys
import threading
import weakref

import pytest

import stridewise as sw


class Module:
    factor = 2


class Scale(sw.autograd.Function):
    @staticmethod
    def forward(ctx, x, module):
        ctx.module = module
        ctx.save_for_backward(x)
        return x * module.factor, x * 0

    @staticmethod
    def backward(ctx, gradient, _):
        return gradient * ctx.module.factor, None


def leaf():
    return sw.zeros(1, 32).requires_grad_()


def written_into_a_buffer(results):
    buffer = sw.zeros(2, 32)
    row = buffer[1]
    buffer[:1] = results[0]
    return row


KEPT = {
    "one result": lambda results: results[0],
    "both results": lambda results: results,
    "a later result": lambda results: (results[0] * 3).sum(),
    "results that share a graph": lambda results: [results[0] + i for i in range(3)],
    "a view": lambda results: results[0][0].flip(0),
    "a view that predates a write": written_into_a_buffer,
    "a group": lambda results: sw.GroupedTensor.from_tensors(results),
    "an MX tensor": lambda results: sw.quantize_mx(results[0]),
    "a transposed MX tensor": lambda results: sw.quantize_mx(results[0]).mT,
    "a grad_fn": lambda results: (results[0], results[0].grad_fn),
    "another function": lambda results: Scale.apply(results[0], Module()),
}


@pytest.mark.parametrize("keep", KEPT)
def test_a_cycle_through_a_context_is_collected(keep):
    module, x = Module(), leaf()
    module.kept = KEPT[keep](Scale.apply(x, module))
    alive, storage = weakref.ref(module), x.untyped_storage()
    del module, x
    gc.collect()
    assert (alive(), storage.alias_count) == (None, 0)


@pytest.mark.parametrize("hold", [lambda y: y, lambda y: y * 1, lambda y: y[:], sw.quantize_mx])
def test_a_cycle_that_a_live_tensor_needs_stays_whole(hold):
    module, x = Module(), leaf()
    module.results = Scale.apply(x, module)
    alive, held = weakref.ref(module), hold(module.results[0])
    del module
    gc.collect()
    held.backward(sw.empty(1, 32).fill_(1), retain_graph=True)
    assert (x.grad[0, 0].item(), len(alive().results)) == (2, 2)
    del held
    gc.collect()
    assert alive() is None


def test_a_finalizer_may_keep_using_the_graph():
    rescued = []

    class Rescuer(Module):
        def __del__(self):
            rescued.append(self.result.sum())

    module, x = Rescuer(), leaf()
    module.factor, module.result = 5, Scale.apply(x, module)[0]
    del module
    gc.collect()
    rescued.pop().backward()
    assert x.grad[0, 0].item() == 5


def test_cycles_do_not_pile_up_until_a_full_collection(run_python):
    # In an interpreter of its own: young collections seek cycles less often beside a large graph.
    script = f"""
        import runpy, weakref
        globals().update(runpy.run_path({__file__!r}))
        alive = weakref.WeakSet()
        for _ in range(5000):
            module = Module()
            module.results = Scale.apply(leaf(), module)
            alive.add(module)
        print(len(alive))
    """
    assert int(run_python(script)) < 1000


def test_collections_leave_the_graphs_of_other_threads_alone():
    gradients, interval = [], sys.getswitchinterval()

    def train():
        for _ in range(500):
            module, x = Module(), leaf()
            module.factor, module.results = 3, Scale.apply(x, module)
            loss = module.results[0].sum()
            del module
            loss.backward()
            gradients.append(x.grad[0, 0].item())

    threads = [threading.Thread(target=train) for _ in range(2)]
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            gc.collect(1)
    finally:
        sys.setswitchinterval(interval)
    assert gradients == [3] * 1000
