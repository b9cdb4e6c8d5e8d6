"""What the layout checker finds from one ordinary example, and what a user can declare."""

import os
import sys
import types

import numpy as np
import pytest
import subtle
import torch
from subtle import n, packed, t

from stridewise.testing import Contract, Promise, assert_layouts, check_layouts


def kinds(report):
    return {finding.kind for finding in report.failures}


@pytest.mark.parametrize("name", subtle.BUGS)
def test_a_subtle_bug_is_found_by_default_and_reproduced(name):
    wanted, fn, *args = subtle.BUGS[name]
    report = check_layouts(fn, args)
    found = [each for each in report.failures if each.kind in wanted.split()]
    assert found, report
    with pytest.raises(AssertionError, match=f"\n{found[0].kind}: "):
        exec(found[0].reproducer, {"fn": fn, "args": args})


@pytest.mark.parametrize("name", subtle.RIGHT)
def test_what_only_looks_like_one_passes(name):
    fn, *args = subtle.RIGHT[name]
    assert_layouts(fn, args)


def calls_of(fn, args, **options):
    """The arguments' shapes and types in each call of a check."""
    seen = set()

    def noting(*args):
        seen.add(tuple((tuple(each.shape), each.dtype.name) for each in args))
        return fn(*args)

    assert_layouts(noting, args, isolate=False, combinations=0, **options)
    return seen


def test_derived_shapes_keep_equal_sizes_equal_and_indices_valid():
    def lookup(table, weights, indices):
        assert table.shape[1] == len(weights)
        assert indices.max(initial=-1) < len(table)
        return table[indices] * weights

    args = [n(6, 4), n(4), np.array([5, 0, 5])]
    assert assert_layouts(lookup, args).refusals == []
    shapes = {call[0][0] for call in calls_of(lookup, args)}
    assert shapes > {(0, 0), (1, 4), (7, 5), (4, 4)}
    assert max(rows for rows, _ in shapes) > 256


def test_shapes_and_types_may_be_chosen_or_turned_off():
    args = [n(3, 4), n(4)]
    own = (((3, 4), "float32"), ((4,), "float32"))
    assert calls_of(np.add, args, shapes=[], dtypes=[]) == {own}
    assert calls_of(
        np.add, args, shapes=[(2, 9), {1: (5,)}, [(6, 7), (1,)]], dtypes=[np.float64]
    ) == {
        own,
        (((2, 9), "float32"), ((9,), "float32")),
        (((3, 5), "float32"), ((5,), "float32")),
        (((6, 7), "float32"), ((1,), "float32")),
        (((3, 4), "float64"), ((4,), "float64")),
    }
    rare = subtle.fast_path_when(lambda x: len(x) == 100)
    assert_layouts(rare, args[:1])
    assert (
        check_layouts(rare, args[:1], shapes=[(100, 2)]).failures[0].variation == "a chosen shape"
    )
    assert (
        "(2, 3) could not be checked" in check_layouts(torch.det, [t(2, 2)], shapes=[(2, 3)]).reason
    )
    assert "float16 could not be" in check_layouts(torch.det, [t(2, 2)], dtypes=[torch.half]).reason


def test_a_type_that_it_misreads_is_named():
    report = assert_layouts(subtle.assumes_float32, [n(4, 8)])
    assert [note.split()[0] for note in report.notes] == ["float64", "float16"]


def test_a_large_example_is_checked_in_full_and_in_a_crop():
    x = n(300, 512)
    whole = subtle.fast_path_when(lambda x: x.shape == (300, 512))
    assert check_layouts(whole, [x]).failures[0].operands[0].shape == (300, 512)
    assert check_layouts(subtle.ignores_byte_order, [x]).failures[0].layouts == ("byte_swapped",)


def test_an_output_may_equal_or_overlap_an_input():
    def mm(a, b, out):
        torch.mm(a, b, out=out)

    def add(x, out):
        np.add(x, 1, out=out)

    equal, overlap = {"out": Contract(may_equal=0)}, {"out": Contract(may_overlap=["x"])}
    report = check_layouts(mm, [t(3, 4), t(4, 5), torch.empty(3, 5)], contracts=equal)
    assert (kinds(report), report.failures[0].layouts) == ({"wrong_values"}, ("aliased",))
    args = [n(4, 4), n(4, 4)]
    assert assert_layouts(add, args, contracts=overlap).coverage["out"]["aliased"].passed >= 4
    assert_layouts(subtle.adds_left_to_right, args, contracts=equal)
    assert kinds(check_layouts(subtle.adds_left_to_right, args, contracts=overlap)) == {
        "wrong_values"
    }


def test_pytorch_sees_the_aliases_as_a_callers():
    def neg(x, out):
        assert (x is out) == (x.data_ptr() == out.data_ptr() and x.stride() == out.stride())
        torch.neg(x, out=out)

    options = {"contracts": {1: Contract(may_overlap=0)}, "shapes": []}
    report = assert_layouts(
        neg, [t(4, 4), t(4, 4)], skip=["stepped", "padded", "huge", "negated"], **options
    )
    assert report.coverage["out"]["aliased"].passed > 0
    assert {refusal.message[:35] for refusal in report.refusals} == {
        "RuntimeError: unsupported operation"
    }


def test_promises_of_fresh_and_of_shared_memory():
    fresh, free = {"result": Promise(fresh=True)}, {"result": Promise(may_alias=True)}
    assert kinds(check_layouts(torch.flatten, [t(2, 3)], promises=fresh)) == {"aliased_result"}
    assert_layouts(torch.clone, [t(2, 3)], promises=fresh)
    for x in t(2, 3), n(2, 3):
        (finding,) = check_layouts(lambda x: x + 0 if len(x) else x, [x], promises=fresh).failures
        assert (finding.kind, finding.variation) == ("aliased_result", "an empty shape")
    assert_layouts(np.ascontiguousarray, [n(2, 3)], promises=free)
    assert_layouts(subtle.reuses_a_buffer(), [n(2, 3)], promises=free)


def test_scratch():
    def determinant(a, overwrite_a=False):
        if a.flags.f_contiguous:
            result, a[...] = np.linalg.det(subtle.plain(a)), 0
            return result
        return np.linalg.det(subtle.plain(a))

    a = n(3, 3)
    assert kinds(check_layouts(determinant, [a])) == {"changed_input"}
    assert_layouts(determinant, [a], roles={"a": "scratch"})
    assert assert_layouts(determinant, [a, True]).roles == {"a": "scratch"}
    wrong = check_layouts(lambda a: packed(a) + 0, [a], roles={0: "scratch"}, shapes=[])
    assert "reads_gaps" in kinds(wrong)


def test_an_operators_schema_gives_names_roles_and_promises():
    with torch.library._scoped_library("layout_tests", "DEF") as library:
        for schema, kernel in {
            "writes(Tensor values) -> Tensor": lambda values: values.neg_().clone(),
            "aliases(Tensor values) -> Tensor": lambda values: values[1:],
            "says_so(Tensor(a!) total, Tensor step) -> ()": lambda a, b: (a.add_(b), None)[1],
        }.items():
            library.impl(library.define(schema), kernel, "CPU")
        operators = torch.ops.layout_tests
        (finding,) = check_layouts(operators.writes, [t(3)]).failures
        assert (finding.kind, finding.tensor) == ("changed_input", "values")
        assert kinds(check_layouts(operators.aliases.default, [t(3)])) == {"aliased_result"}
        report = assert_layouts(operators.says_so, [t(3), t(3)])
        assert report.roles == {"total": "in-out", "step": "input"}
    report = assert_layouts(torch.ops.aten.neg, [t(3)], {"out": t(3)})
    assert report.roles == {"self": "input", "out": "output"}
    assert_layouts(torch.ops.aten.contiguous, [t(2, 3)])


def test_equivalent_answers():
    def labels(x, negative=1):
        return (
            np.where(x > 0, 1, 0)
            if x.flags.c_contiguous
            else np.where(x > 0, 0, negative * x.any())
        )

    def by_first(labels):
        return labels == labels.flat[:1]

    assert kinds(check_layouts(labels, [n(3, 4)])) == {"wrong_values"}
    assert_layouts(labels, [n(3, 4)], canonical=by_first)
    (finding,) = check_layouts(labels, [n(3, 4), 0], canonical=by_first).failures
    assert finding.tensor == "canonical(result)"


def test_tied_operands():
    def scale(data, scales):
        if data.stride(0) < data.stride(1):
            assert (
                scales.stride(0) < scales.stride(1) or 1 in scales.shape or scales.is_contiguous()
            )
            return (
                data.t() * scales.as_strided(scales.shape[::-1], scales.stride()[::-1]).abs()
            ).t()
        return data * (scales.abs() if scales.stride(0) >= scales.stride(1) else -scales)

    args, options = [t(3, 4), t(3, 4)], {"shapes": [], "skip": ["huge", "broadcast"]}
    assert not check_layouts(scale, args, **options)
    report = assert_layouts(scale, args, contracts={"scales": Contract(tied_to="data")}, **options)
    assert report.coverage["scales"]["permuted"].passed > 0


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_an_8_bit_float_may_be_one_code_off(name):
    def off_by(codes):
        def fn(x):
            result = x.abs().add(1).to(getattr(torch, f"float8_{name}"))
            return (result.view(torch.uint8) + codes * (not x.is_contiguous())).view(result.dtype)

        return fn

    assert_layouts(off_by(1), [t(3, 4)], shapes=[], dtypes=[])
    assert not check_layouts(off_by(4), [t(3, 4)], shapes=[], dtypes=[])


def test_the_tolerance_is_reported():
    report = assert_layouts(torch.mean, [t(64, 64, dtype=torch.float16)], shapes=[])
    assert report.tolerances["result"]["rtol"] == pytest.approx(3e-3, rel=0.05)
    assert "tolerance for result: 0.0031 relative" in str(report)


def test_refusals_may_be_made_failures_and_name_their_line():
    def insists(x):
        assert x.stride(-1) == 1
        return x + 1

    refusal = assert_layouts(insists, [t(2, 3)]).refusals[0]
    assert "in insists: assert x.stride(-1) == 1" in refusal.traceback
    (finding,) = check_layouts(insists, [t(2, 3)], allow_refusals=False, shapes=[]).failures
    assert (finding.kind, finding.traceback) == ("raised", refusal.traceback)
    options = {"allow_refusals": False, "contracts": {0: Contract(inner_contiguous=True)}}
    assert_layouts(insists, [t(2, 3)], **options)


def test_what_was_not_examined_is_named():
    def broken(gradient, x):
        raise NotImplementedError("no backward")

    for fn, x, reason in [
        (torch.neg, torch.empty(2, device="meta"), "args[0] was not varied, because it is on meta"),
        (lambda x: iter([x + 1]), t(2), "result was not compared"),
        (lambda x: (x + 1, x.to("meta")), t(2), "result[1] was not compared"),
        (
            lambda x: x + torch.rand(()) * (len(x) == 1),
            t(2),
            "result differs between dense calls on a",
        ),
        (subtle.function(broken), t(2, grad=True), "backward was not checked"),
    ]:
        report = check_layouts(fn, [x])
        assert (report.verdict, report.reason[: len(reason)]) == ("inconclusive", reason)


def test_ordinary_findings_come_first():
    def fn(x, y):
        return subtle.ignores_byte_order(x) + packed(y)

    report = check_layouts(fn, [n(3, 4), n(3, 4)], shapes=[])
    ranks = [(each.rank, each.operands[0].name) for each in report.failures]
    assert (ranks[0], ranks[-1]) == ((0, "y"), (2, "x"))


def test_torch_compile_runs_compiled_in_every_layout_and_off_the_clock(run_python):
    source = """
    import time, torch
    from stridewise.testing import check_layouts

    def backend(graph, inputs):
        time.sleep(0.7 * (inputs[0].stride() == (1, 3)))  # Longer than a call may take.
        return lambda x: (graph(x)[0] + (x.stride(0) > 2**31),)

    fn = torch.compile(lambda x: x + 1, backend=backend, dynamic=False)
    options = dict(shapes=[], dtypes=[], combinations=0, timeout=0.4)
    for finding in check_layouts(fn, [torch.randn(3, 4)], **options).failures:
        print(finding.kind, *finding.layouts)
    """
    assert run_python(source) == "wrong_values huge"


def test_a_function_that_needs_the_threads_of_jax_runs_in_this_process(monkeypatch):
    """JAX is no peer. This stand-in has the two functions of it that the checker calls."""
    jax, bridge = types.ModuleType("jax"), types.ModuleType("jax._src.xla_bridge")
    jax.clear_caches, bridge.backends_are_initialized = lambda: None, lambda: True
    vars(bridge).update(os=os, owner=os.getpid())
    exec("def negate(x): return -x if os.getpid() == owner else os.abort()", vars(bridge))
    for module in jax, bridge:
        monkeypatch.setitem(sys.modules, module.__name__, module)
    (note,) = assert_layouts(lambda x: bridge.negate(x), [n(3)], shapes=[]).notes
    assert note.startswith("it ran in this process")
    assert assert_layouts(np.negative, [n(3)], shapes=[]).notes == []
