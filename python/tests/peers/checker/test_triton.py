"""Triton's kernels on the host executor, against PyTorch and against Triton's own interpreter."""

import inspect
import os
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from stridewise.testing import KernelFinding, check_layouts, host_executor


@pytest.fixture(autouse=True, scope="module")
def _cache(tmp_path_factory):
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path_factory.mktemp("triton"))
        yield


@pytest.fixture
def executor():
    torch.manual_seed(0)
    with host_executor() as running:
        yield running


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    (found,) = [first + i for i, line in enumerate(lines) if text in line]
    return __file__, found


@triton.jit
def load_row(row, columns, count, MASKED: tl.constexpr):
    if MASKED:
        return tl.load(row + columns, mask=columns < count, other=0)
    else:
        return tl.where(columns < count, tl.load(row + columns), 0)


@triton.jit(do_not_specialize=["stride", "count"], do_not_specialize_on_alignment=["x"])
def row_sums(x, out, stride, count, MASKED: tl.constexpr = True, WIDE: tl.constexpr = True):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    values = load_row(x + row * stride, tl.arange(0, 16), count, MASKED)
    tl.store(out + row, tl.sum(values))


@triton.jit
def attention(q, k, v, out, scale, length, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + rows * WIDTH + columns)
    top = tl.full([BLOCK], -float("inf"), tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    sums = tl.zeros([BLOCK, WIDTH], tl.float32)
    for first in range(0, length, BLOCK):
        at = (first + tl.arange(0, BLOCK))[:, None] * WIDTH + columns
        scores = tl.dot(queries, tl.trans(tl.load(k + at))) * scale
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        sums = tl.dot(weights.to(queries.dtype), tl.load(v + at), sums * decay[:, None])
        top, total = new_top, total * decay + tl.sum(weights, 1)
    tl.store(out + rows * WIDTH + columns, sums / total[:, None])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_attention_on_tensor_cores_matches_pytorch(executor, dtype):
    q, k, v = torch.randn(3, 96, 32).to(dtype)
    out = torch.empty(96, 32)
    compiled = attention[(3,)](q, k, v, out, 32**-0.5, 96, 32, 32)
    assert all(word in compiled.asm["ptx"] for word in [".target sm_80", "mma.sync", "cp.async"])
    wanted = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float())
    torch.testing.assert_close(out, wanted, rtol=0, atol=6e-3)
    assert executor.launches == 1


MIXTURE = """
import sys, torch, triton, triton.language as tl

@triton.jit
def mixture(x, out, counts, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    noise = tl.randint(7, i).to(tl.int32) % 11
    tl.store(out + i, tl.cumsum(values // 3, 0) + noise + tl.argmax(values, 0))
    tl.atomic_add(counts + (values & 7), 1)

def main():
    x = torch.randint(-999, 999, (512,), generator=torch.manual_seed(1), dtype=torch.int32)
    out, counts = torch.empty_like(x), torch.zeros(8, dtype=torch.int32)
    mixture[(2,)](x, out, counts, 256)
    print(out.tolist(), counts.tolist())
"""


def test_integers_match_tritons_interpreter(executor, tmp_path, monkeypatch, capsys):
    (tmp_path / "mixture.py").write_text(MIXTURE)
    monkeypatch.syspath_prepend(tmp_path)
    __import__("mixture").main()
    command = [sys.executable, "-c", "import mixture; mixture.main()"]
    environment = {**os.environ, "TRITON_INTERPRET": "1"}
    peer = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert capsys.readouterr().out == peer


def test_every_kind_of_argument_arrives(executor):
    @triton.jit
    def gather(out, pair, flag, small: tl.int8, big, half: tl.bfloat16, bits, nothing, tile):
        tl.store(out, tl.load(pair[0]) + pair[1])
        tl.store(out + 1, flag)
        tl.store(out + 2, small)
        tl.store(out + 3, big)
        tl.store(out + 4, half)
        tl.store(out + 5, tl.load(bits))
        tl.store(out + 6, tl.sum(tile.load([0, 4])))

    out, one = torch.zeros(7, dtype=torch.float64), torch.ones(1)
    tile = TensorDescriptor.from_tensor(torch.arange(16.0).view(2, 8), [2, 4])
    bits = triton.reinterpret(one, tl.int32)
    gather[(1,)](out, (one, 0.5), True, -3, -(2**40), 2.5, bits, None, tile)
    assert out.tolist() == [1.5, 1, -3, -(2**40), 2.5, 0x3F800000, 76]


def test_a_table_of_addresses_is_followed(executor):
    @triton.jit
    def follow(table, out):
        source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
        tl.store(out + tl.program_id(0), tl.load(source + 1))

    tensors, out = [torch.tensor([0.0, 5]), torch.tensor([0.0, 6])], torch.zeros(2)
    follow[(2,)](torch.tensor([each.data_ptr() for each in tensors]), out)
    assert out.tolist() == [5, 6]
    with pytest.raises(KernelFinding, match="out-of-bounds read"):
        follow[(1,)](torch.tensor([tensors[0].data_ptr() + 4]), out)


def test_a_finding_names_the_line_and_its_caller(executor):
    x, out = torch.ones(3, 10), torch.empty(3)
    row_sums[(3,)](x, out, 10, 10)
    assert out.tolist() == [10, 10, 10]
    with pytest.raises(KernelFinding, match="of x's storage of 120 bytes") as caught:
        row_sums[(3,)](x, out, 10, 10, MASKED=False)
    assert caught.value.check == "out-of-bounds"
    assert caught.value.lines == [line_of(load_row, "tl.where"), line_of(row_sums, "load_row")]
    assert ": return tl.where(columns < count" in str(caught.value)


@triton.jit
def accumulate(total, ATOMIC: tl.constexpr):
    if ATOMIC:
        tl.atomic_add(total, 1)
    else:
        tl.store(total, tl.load(total) + 1)


@pytest.mark.parametrize("schedule", [0, 1, 5])
def test_programs_race_but_an_update_in_place_does_not(schedule):
    total = torch.zeros(1)
    with host_executor(schedule=schedule):
        accumulate[(4,)](total, True)
        accumulate[(1,)](total, False)
        assert total.item() == 5
        with pytest.raises(KernelFinding, match="data race in global memory"):
            accumulate[(2,)](total, False)


def test_replicas_of_a_sum_may_round_differently(executor):
    @triton.jit
    def squares(x, out):
        values = tl.load(x + tl.program_id(0) * 64 + tl.arange(0, 64)).to(tl.float32) / 3
        tl.store(out + tl.program_id(0), tl.sum(values * values))

    x, out = torch.randn(64, 64).bfloat16(), torch.empty(64)
    squares[(64,)](x, out, enable_fp_fusion=True)
    torch.testing.assert_close(out, (x.float() / 3).square().sum(1))


def test_a_load_after_a_store_needs_a_barrier(executor):
    @triton.jit
    def reverse(scratch, out, BARRIER: tl.constexpr):
        i = tl.arange(0, 128)
        tl.store(scratch + i, i)
        if BARRIER:
            tl.debug_barrier()
        tl.store(out + i, tl.load(scratch + 127 - i))

    scratch, out = torch.full((2, 128), -1, dtype=torch.int32)
    with pytest.raises(KernelFinding, match="data race"):
        reverse[(1,)](scratch, out, False)
    reverse[(1,)](scratch, out, True)
    assert out.tolist() == list(range(127, -1, -1))


def test_assertions_and_prints(executor, capsys):
    @triton.jit(debug=True)
    def positive(x):
        tl.device_print("seen", tl.load(x))
        tl.device_assert(tl.load(x) > 0, "must be positive")

    positive[(1,)](torch.tensor([7]), num_warps=1)
    assert "seen: 7" in capsys.readouterr().out
    with pytest.raises(KernelFinding, match="must be positive"):
        positive[(1,)](torch.tensor([0]), num_warps=1)


def test_autotuning_checks_every_configuration(executor):
    @triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 64)], key=["count"])
    @triton.jit
    def fill(out, count, BLOCK: tl.constexpr):
        tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1)

    def launch(count):
        out = torch.zeros(count)
        fill[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](out, count)
        return out

    assert launch(128).sum() == 128
    with pytest.raises(KernelFinding, match="out-of-bounds write"):
        launch(96)
    with host_executor(every_config=False):
        assert launch(160).sum() == 160


def test_bad_launches_are_named(executor):
    x, out = torch.ones(3, 10), torch.empty(3)
    row_sums[(0,)](x, out, 10, 10)
    with pytest.raises(KernelFinding, match=r"no GPU takes a grid of \(1, 65536, 1\)"):
        row_sums[(1, 65536)](x, out, 10, 10)
    with pytest.raises(ValueError, match="x is on meta"):
        row_sums[(3,)](x.to("meta"), out, 10, 10)
    assert executor.launches == 0


def test_it_leaves_triton_as_it_was():
    before = triton.knobs.cache.dir
    with host_executor(), host_executor(schedule=0):
        assert triton.knobs.cache.dir == os.path.join(before, "stridewise-host-executor")
    assert triton.knobs.cache.dir == before
    assert triton.knobs.runtime.add_stages_inspection_hook is None
    with pytest.raises(RuntimeError, match="0 active drivers"):
        row_sums[(1,)](torch.ones(1), torch.ones(1), 1, 1)


def test_tritons_interpreter_is_not_mistaken_for_it(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(RuntimeError, match="unset TRITON_INTERPRET"), host_executor():
        pass


def checked(**options):
    def sum_rows(x):
        x = x.resolve_neg() if x.stride(1) == 1 else x.contiguous()
        out = x.new_empty(len(x))
        row_sums[(len(x),)](x, out, x.stride(0), x.size(1), **options)
        return out

    return check_layouts(sum_rows, (torch.randn(4, 16),), shapes=[], dtypes=[])


def test_the_checker_passes_a_right_kernel(executor):
    assert checked().verdict == "passed"


def test_the_checker_finds_an_offset_that_overflows(executor):
    (failure,) = checked(WIDE=False).failures
    assert "out-of-bounds read" in str(failure)
    assert "huge" in failure.operands[0].perturbations


def test_the_checker_sees_a_read_of_a_gap_that_changes_no_value(executor):
    @triton.jit(do_not_specialize=["stride"], do_not_specialize_on_alignment=["x"])
    def pair_sums(x, out, stride):
        row = x + tl.program_id(0).to(tl.int64) * stride
        last = tl.program_id(0) == tl.num_programs(0) - 1
        columns = tl.arange(0, 4)
        values = tl.load(row + columns, mask=columns < tl.where(last, 2, 3))
        tl.store(out + tl.program_id(0), tl.sum(tl.where(columns < 2, values, 0)))

    def sum_pairs(x):
        x = x if x.stride(1) == 1 and x.stride(0) >= 2 else x.contiguous()
        pair_sums[(len(x),)](x, out := x.new_empty(len(x)), x.stride(0))
        return out

    report = check_layouts(sum_pairs, (torch.randn(4, 2),), shapes=[], dtypes=[])
    assert {failure.kind for failure in report.failures} == {"reads_gaps"}
    assert "values = tl.load(row + columns" in str(report)
