"""stridewise.testing, on functions with planted bugs and on awkward callers."""

import ctypes
import itertools
import json
import os
import re
import signal
import threading
import time

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

from stridewise.testing import Contract, Promise, assert_layouts, check_layouts


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def matrix(rows=3, columns=4):
    return np.arange(1, rows * columns + 1, dtype=np.float32).reshape(rows, columns)


def kinds(report):
    return {finding.kind for finding in report.failures}


def as_dense(x):
    return as_strided(x, x.shape, np.empty(x.shape, x.dtype).strides)


def assumes_inner_stride(x):
    return 2 * as_strided(x, x.shape, (x.strides[0], x.itemsize))


def test_a_finding_is_shrunk_described_and_reproducible():
    report = check_layouts(assumes_inner_stride, [matrix(5, 7)])
    assert not report.ok
    assert not report
    finding = next(each for each in report.failures if each.kind == "reads_gaps")
    (operand,) = finding.operands
    assert (operand.name, operand.shape, operand.strides) == ("x", (1, 2), (4, 2))
    assert (finding.tensor, finding.index) == ("result", (0, 1))
    assert (finding.got, finding.wanted) == ("144", "4")
    assert "o.o....." in finding.picture
    assert json.loads(report.to_json())["failures"][0]["operands"][0]["name"] == "x"
    with pytest.raises(AssertionError, match="got 144, wanted 4"):
        exec(finding.reproducer, {})
    exec(finding.reproducer.replace("assert_layouts(fn", "assert_layouts(np.negative"), {})


def test_roles_are_learnt_even_if_out_holds_the_answer_and_examples_never_change():
    def fn(x, total, *, out):
        total += x
        np.copyto(out, x)

    total = matrix()
    report = assert_layouts(fn, [matrix(), total], {"out": matrix()})
    assert report.roles == {"x": "input", "total": "in-out", "out": "output"}
    assert "broadcast" in report.coverage["x"]
    assert "broadcast" not in report.coverage["out"]
    assert (total == matrix()).all()


def test_faults_in_memory():
    def writes_densely(x, out):
        as_dense(out)[...] = x

    def writes_to_a_copy(x):
        x.reshape(-1)[...] += 1

    def scribbles(x):
        result = x + 1
        if not x.flags.c_contiguous:
            x[0, 0] = 0
        return result

    def skips_strided(x):
        result = np.empty(x.shape, x.dtype)
        if x.strides[1] == x.itemsize:
            result[...] = x
        return result

    def repacks(x):
        x.add_(1).set_(x.contiguous())

    skip = ["reversed", "huge"]
    assert "stray_write" in kinds(check_layouts(writes_densely, [matrix(), matrix()], skip=skip))
    assert kinds(check_layouts(writes_to_a_copy, [matrix()])) == {"wrong_values"}
    assert kinds(check_layouts(scribbles, [matrix()])) == {"changed_input"}
    assert kinds(check_layouts(skips_strided, [matrix()])) == {"unwritten_output"}
    assert kinds(check_layouts(repacks, [torch.randn(2, 3)], skip=["negated"])) == {
        "changed_strides"
    }


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_repeated_values_excuse_no_wrong_sum(dtype):
    def fn(x):
        return x[:, 0] + 0 if x.strides[1] == 0 else x.sum(1, dtype=dtype)

    (finding,) = check_layouts(fn, [matrix().astype(dtype)], dtypes=[]).failures
    assert (finding.kind, finding.layouts) == ("wrong_values", ("broadcast",))


def test_declared_roles_show_faults_of_the_dense_call():
    def fn(x, out):
        out[1:] = x[1:]
        x[0] = 0

    args = [matrix(), matrix()]
    assert_layouts(fn, args)
    report = check_layouts(fn, args, roles={"x": "input", 1: "output"})
    assert kinds(report) == {"changed_input", "unwritten_output"}


def test_promises():
    x = torch.randn(2, 3)
    view = {"result": Promise(view_of=0)}
    assert kinds(check_layouts(torch.flatten, [x], promises=view)) == {"copied_view"}
    assert assert_layouts(lambda x: x.view(-1), [x], promises=view).cases.refused > 0
    assert_layouts(torch.clone, [x], promises={"result": Promise(strides_like=0)})
    packed = {1: Promise(contiguous=True)}
    assert kinds(check_layouts(lambda x: (1, -x), [x], promises=packed)) == {"wrong_strides"}


def test_contracts():
    assert_layouts(assumes_inner_stride, [matrix()], contracts={0: Contract(inner_contiguous=True)})

    def aligned(xs):
        return [x * (x.data_ptr() % 16 == 0) for x in xs]

    args = [[torch.randn(4), torch.randn(4)]]
    assert_layouts(aligned, args, contracts={"xs": Contract(alignment=16)})
    report = check_layouts(aligned, args, contracts={"xs[0]": Contract(alignment=16)})
    assert [finding.operands[0].name for finding in report.failures] == ["xs[1]"]


def test_strides_arrive_untouched():
    def fn(x):
        if x.stride(0) != 6:
            raise ValueError(f"strides {x.stride()}, {x.data_ptr() % 64} past a line")
        return x + 1

    report = check_layouts(fn, [torch.randn(1, 6)], only={0: "unit_stride(0,9)+misaligned(3)"})
    assert report.refusals[0].message == "ValueError: strides (9, 1), 12 past a line"


def test_offsets_past_2_to_the_31():
    def wraps(x):
        strides = (np.array(x.strides) // 4).astype(np.int32)
        return as_strided(x, x.shape, [4 * int(stride) for stride in strides]) + 0

    found = [(each.layouts, each.rank) for each in check_layouts(wraps, [matrix()]).failures]
    assert found == [(("huge",), 2), (("byte_strides",), 2)]


def test_a_crash_and_a_hang_are_findings():
    def fn(x):
        if x.strides[0] < 0:
            print("about to fall")
            ctypes.string_at(0)
        while x.strides[0] == 0:
            time.sleep(1)
        return x + 1

    report = check_layouts(fn, [matrix()], timeout=1, shapes=[])
    found = {finding.kind: finding.layouts for finding in report.failures}
    assert found == {"crash": ("reversed",), "hang": ("broadcast",)}
    assert "about to fall" in str(report)
    for finding in report.failures:
        assert re.search(r'test_checker.py", line \d+ in fn', finding.traceback)
    assert report.coverage["x"]["huge"].passed > 0


def test_what_is_not_a_pass():
    def only_dense(x):
        assert x.is_contiguous()
        assert x.storage_offset() == 0
        return x + 1

    x = torch.randn(2, 3)
    for fn, reason in [
        (only_dense, "every case was refused"),
        (lambda x: x @ x, "cannot be multiplied"),
        (lambda x: None, "returns nothing"),
        (lambda x: time.sleep(9), "the dense call hung"),
    ]:
        report = check_layouts(fn, [x], timeout=0.3 if "hung" in reason else 10)
        assert (report.ok, report.verdict, report.failures) == (False, "inconclusive", [])
        assert reason in report.reason
    assert "time ran out" in check_layouts(torch.neg, [x], time_limit=1e-6).reason


@pytest.mark.parametrize("fn", [torch.nn.functional.dropout, lambda x: x + np.random.rand()])
def test_a_random_function_is_called_so(fn):
    report = check_layouts(fn, [torch.randn(2, 3)])
    assert (report.verdict, report.failures) == ("nondeterministic", [])
    assert report.nondeterministic == ["result"]
    assert_layouts(fn, [torch.randn(2, 3)], deterministic=False)


def test_so_is_one_that_seldom_differs():
    calls = itertools.count(1)
    report = check_layouts(lambda x: x + (next(calls) % 37 == 0), [matrix()])
    assert (report.verdict, report.failures) == ("nondeterministic", [])


def test_a_reference_may_be_wider_and_out_of_place():
    def into(x, out):
        torch.exp(x, out=out)

    args = [torch.randn(3, 4).bfloat16(), torch.empty(3, 4).bfloat16()]
    assert_layouts(into, args, reference=lambda x, out: x.double().exp())
    report = check_layouts(into, args, reference=lambda x, out: x.double().expm1())
    assert kinds(report) == {"differs_from_reference"}
    assert "the reference failed" in check_layouts(into, args, reference=torch.neg).reason


BACKWARD = """
    import torch, traceback
    from stridewise.testing import assert_layouts, check_layouts

    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(context, factor, x):
            return factor * x

        @staticmethod
        def backward(context, gradient):
            if gradient.stride(0) == 0:  # Reads one number for each row, where there is one in all.
                gradient = gradient.as_strided(gradient.shape, (0, 0)).clone()
            return None, 3 * gradient

    class Where(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x + 1

        @staticmethod
        def backward(context, gradient):
            raise ValueError([frame.name for frame in traceback.extract_stack()])

    def right(x, w):
        return (x.relu_() * w).softmax(1) + x.sum(), w.double().cos()

    torch.manual_seed(0)
    x, w = torch.randn(2, 3, requires_grad=True), torch.randn(3, requires_grad=True)
    torch.randn(400, 400, requires_grad=True).exp().sum().backward()
    (finding,) = check_layouts(lambda x: Triple.apply(3, x) + 0, [x], shapes=[]).failures
    print(finding.operands[0].name, finding.layouts, finding.tensor)
    print(list(assert_layouts(right, [x.clone(), w], combinations=0).coverage))

    # The gradients are those that this process computes.
    y = x.clone()
    wanted = torch.autograd.grad(sum(each.sum() for each in right(y, w)), [x, w])

    def total(x, w):
        return sum(each.sum() for each in right(x, w))

    def linear(x, w):
        terms = (x * wanted[0]).sum() + (w * wanted[1]).sum()
        value = total(x.detach().clone(), w.detach())
        return value + (terms - terms.detach())

    assert_layouts(lambda x, w: total(x.clone(), w), [x, w], reference=linear, only={})
    print("by hand:", "_walk" in check_layouts(Where.apply, [x], only={}).reason)
"""


@pytest.mark.parametrize("accelerator", [False, True])
def test_backward_after_autograd_has_run_here(run_python, accelerator):
    # With a device of any kind the autograd engine starts threads, and then refuses every fork.
    device = """
    import torch
    torch.utils.backend_registration._setup_privateuseone_for_python_backend()
    """
    assert run_python(device * accelerator + BACKWARD).splitlines() == [
        "grad(result) ('broadcast',) x.grad",
        "['x', 'w', 'grad(result[0])', 'grad(result[1])', 'grad(x.grad)', 'grad(w.grad)']",
        f"by hand: {accelerator}",
    ]


def test_it_works_after_and_beside_threads():
    import stridewise as sw

    big = torch.randn(512, 512)
    stop = threading.Event()

    def work():
        return big.exp().sum() * 0, np.ones((300, 300)) @ np.ones((300, 1)), sw.add(big, big)[0, 0]

    def churn():
        while not stop.wait(0.002):
            work()

    work()
    thread = threading.Thread(target=churn)
    thread.start()
    try:
        assert_layouts(lambda x: (x + 1, work()), [torch.randn(3)], combinations=0)
    finally:
        stop.set()
        thread.join()


def test_modes_reach_the_child():
    def fn(x):
        assert torch.is_inference_mode_enabled()
        assert np.geterr()["divide"] == "raise"
        assert (x @ x).dtype == torch.bfloat16
        return x + 1

    x = torch.randn(2, 2)
    with torch.inference_mode(), np.errstate(divide="raise"), torch.autocast("cpu"):
        assert assert_layouts(fn, [x]).cases.refused == 0


def test_awkward_arguments():
    x = torch.randn(2, 3)
    assert_layouts(lambda x, out: torch.neg(x, out=out), [x, torch.empty(0)])
    assert list(assert_layouts(lambda a, b: a.add_(b) if a is b else 1 / 0, [x, x]).roles) == ["a"]
    assert_layouts(lambda x: x.t().view(-1), [x.t()], contracts={0: Contract(skip=["huge"])})
    report = assert_layouts(
        torch.sparse.mm, [torch.eye(2).to_sparse(), torch.ones(2, 2)], fixed=[0]
    )
    assert report.notes[0].startswith("args[1] holds one value throughout")
    calls = []
    assert_layouts(lambda x: calls.append(1) or x + 1, [x], isolate=False)
    assert len(calls) > 40


def test_an_interrupt_ends_the_check_and_its_child(request):
    def interrupts(x):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(60)

    def children():
        with open(f"/proc/self/task/{threading.get_native_id()}/children") as file:
            return file.read()

    # A shell starts background jobs with interrupts ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    before = children()
    with pytest.raises(KeyboardInterrupt):
        check_layouts(interrupts, [matrix()])
    assert children() == before


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"contracts": {3: Contract()}}, ValueError, "3 is not a tensor argument. Those are: x"),
        ({"contracts": {0: Contract(alignment=3)}}, ValueError, "not a power of two"),
        ({"contracts": {0: "contiguous"}}, TypeError, "must be a Contract"),
        ({"contracts": {"grad(result)": Contract()}}, ValueError, "no gradient is named"),
        ({"promises": {"y": Promise()}}, ValueError, "no result is named 'y'"),
        ({"roles": {0: "out"}}, ValueError, "a role is one of"),
        ({"skip": ["big"]}, ValueError, "no kind of layout is named 'big'"),
        ({"skip": "huge"}, TypeError, "a list of names"),
        ({"only": {0: "padded(5,1)"}}, ValueError, "is not a layout that x can have"),
        ({"rtol": -1}, ValueError, "must be 0 or more"),
        ({"timeout": float("nan")}, ValueError, "must be more than 0"),
        ({"shapes": [(3,)]}, ValueError, r"\(3,\) does not have the rank of x"),
        ({"shapes": [(3, -1)]}, ValueError, "is not a shape for x"),
        ({"shapes": [[(1, 2), (3, 4)]]}, ValueError, "more shapes than there are tensors"),
        ({"shapes": (3, 4)}, ValueError, "3 is not a shape for x"),
        ({"dtypes": ["int8"]}, ValueError, "int8 is none of the dtypes float64, "),
        ({"dtypes": "float16"}, TypeError, "dtypes must be a list"),
        ({"canonical": 1}, TypeError, "canonical must be callable"),
        ({"contracts": {0: Contract(may_equal=0)}}, ValueError, "x cannot alias x"),
        ({"contracts": {0: Contract(tied_to="y")}}, ValueError, "'y' is not a tensor argument"),
        ({"dim": 1}, TypeError, "no option 'dim'"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        check_layouts(lambda x: x + 1, [matrix()], **options)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="a tuple or a list"):
        check_layouts(np.negative, matrix())
    with pytest.raises(ValueError, match="no argument holds"):
        check_layouts(abs, [1])
    with pytest.raises(ValueError, match="more than 256 MiB"):
        check_layouts(torch.neg, [torch.zeros(1).expand(2**40)])
    with pytest.raises(ValueError, match="breaks its contract"):
        check_layouts(np.negative, [matrix().T], contracts={0: Contract(contiguous=True)})
