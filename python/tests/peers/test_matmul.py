"""The matrix products against PyTorch's."""

import itertools

import pytest
import torch

import stridewise as sw

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def randn(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(dtype)


def ends(*positions):
    return torch.tensor(positions, dtype=torch.int32)


def values(mx):
    return torch.from_dlpack(mx.dequantize())


def assert_within_bound(got, a, b):
    """`got` is a @ b, as closely as the manual says."""
    got, a, b = torch.from_dlpack(got), a.double(), b.double()
    exact = a @ b
    bound = min(a.shape[-1], 128) * 2**-23 * (a.abs() @ b.abs()) + a.shape[-1] * 2**-125
    if got.dtype != torch.float32:
        info = torch.finfo(got.dtype)
        bound = bound + info.eps / 2 * (exact.abs() + bound + info.tiny)
    assert got.shape == exact.shape
    assert ((got.double() - exact).abs() <= bound).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((70, 300), (300, 130)),
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((2, 4, 5), (5, 3)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((4, 0), (0, 3)),
        ((0, 4, 5), (5, 3)),
    ],
)
def test_matmul_has_pytorchs_shapes_and_types(left, right, dtype):
    a, b = randn(*left, dtype=dtype), randn(*right, dtype=dtype)
    got = sw.matmul(a, b)
    assert torch.from_dlpack(got).dtype == (a @ b).dtype
    assert_within_bound(got, a, b)


def test_matmul_writes_through_a_strided_out():
    a, b, buffer = randn(9, 7).T, randn(9, 10)[:, ::2], torch.full((5, 14), -1.0)
    sw.matmul(a, b, out=buffer[:, ::2].T)
    assert_within_bound(buffer[:, ::2].T, a, b)
    assert (buffer[:, 1::2] == -1).all()


@pytest.mark.parametrize("element", ["e4m3", "e5m2", "e2m1"])
def test_mx_operands_multiply_as_their_values(element):
    x, w = (sw.quantize_mx(randn(rows, 160), element=element) for rows in (19, 70))
    assert_within_bound(sw.matmul(x, w.mT, out_dtype=torch.float32), values(x), values(w).T)
    dy = randn(19, 70, dtype=torch.bfloat16)
    assert_within_bound(sw.matmul(dy, w), dy, values(w))


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize("types", [(E4M3, E4M3), (E4M3, E5M2), (E5M2, E4M3)])
@pytest.mark.parametrize(("rows", "cols"), [(5, 80), (80, 16)])
def test_scaled_mm_matches_pytorch(rows, cols, types, per_row):
    a, b = randn(rows, 48, dtype=types[0]), randn(cols, 48, dtype=types[1]).T
    scales = [randn(rows, 1), randn(1, cols)] if per_row else [torch.tensor(0.3), torch.tensor(7.0)]
    for bias in (None, randn(cols)):
        wanted = torch._scaled_mm(a, b, *scales, bias, out_dtype=torch.float32)
        got = sw.scaled_mm(a, b, *scales, bias, out_dtype=torch.float32)
        torch.testing.assert_close(torch.from_dlpack(got), wanted, rtol=1e-5, atol=1e-4)


def test_scaled_mm_takes_torchaos_blocks():
    from torchao.prototype.mx_formats.mx_tensor import to_mx
    from torchao.prototype.mx_formats.utils import to_blocked

    (scale_a, a), (scale_w, w) = (to_mx(randn(rows, 160), E4M3, 32) for rows in (130, 48))
    left = a.float() * scale_a.float().repeat_interleave(32, 1)
    right = w.float() * scale_w.float().repeat_interleave(32, 1)
    for scales in [(scale_a, scale_w.T), (to_blocked(scale_a), to_blocked(scale_w))]:
        assert_within_bound(sw.scaled_mm(a, w.T, *scales, out_dtype=torch.float32), left, right.T)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("left", "right", "offs"),
    [
        ((40, 16), (3, 16, 24), ends(7, 7, 40)),
        ((16, 40), (40, 24), ends(8, 8, 40)),
        ((3, 8, 16), (16, 40), ends(8, 8, 40)),
        ((3, 8, 16), (3, 16, 24), None),
    ],
)
def test_grouped_mm_matches_pytorch(left, right, offs, dtype):
    # Small integers sum exactly in any order.
    a, b = randn(*left, dtype=dtype).round(), randn(*right, dtype=dtype).round()
    got = torch.from_dlpack(sw.grouped_mm(a, b, offs))
    torch.testing.assert_close(got, torch._grouped_mm(a, b, offs), rtol=0, atol=0)


def test_the_three_passes_match_pytorchs_autograd():
    counts = [33, 0, 5]
    xs = [randn(count, 64).requires_grad_() for count in counts]
    dys = [randn(count, 96) for count in counts]
    w = randn(3, 96, 64).requires_grad_()
    ys = [x @ w[g].T for g, x in enumerate(xs)]
    torch.autograd.backward(ys, dys)

    x = sw.GroupedTensor.from_tensors([x.detach() for x in xs])
    dy = sw.GroupedTensor.from_tensors(dys)
    dw = torch.full_like(w, float("nan"))
    sw.grouped_mm_weight_grad(dy, x, out=dw)
    got = [*sw.grouped_mm(x, w.detach().mT).split(), *sw.grouped_mm(dy, w.detach()).split(), dw]
    for ours, theirs in zip(got, [*ys, *(x.grad for x in xs), w.grad], strict=True):
        torch.testing.assert_close(torch.from_dlpack(ours), theirs, rtol=1e-5, atol=1e-4)


def test_grouped_mm_takes_quantized_tokens_and_weights():
    members = [randn(count, 64) for count in (3, 0, 40)]
    w = sw.quantize_mx(randn(3, 70, 64))
    got = sw.grouped_mm(sw.GroupedTensor.from_tensors(members).quantize_mx(), w.mT).split()
    for y, member, weights in zip(got, members, values(w), strict=True):
        assert_within_bound(y, values(sw.quantize_mx(member)), weights.T)
    flat = sw.grouped_mm(sw.quantize_mx(torch.cat(members)), w.mT, ends(3, 3, 43))
    assert flat.tolist() == sw.cat(got).tolist()


def test_the_gpu_check_agrees_with_pytorchs_shape_inference():
    from torch._subclasses.fake_tensor import FakeTensorMode

    def operands(k, n, a_transposed, b_transposed, device):
        def matrix(rows, cols, transposed):
            strides = (1, rows) if transposed else (cols, 1)
            return torch.empty_strided((rows, cols), strides, dtype=E4M3, device=device)

        return matrix(32, k, a_transposed), matrix(k, n, b_transposed)

    def accepts(error, function, *args):
        try:
            function(*args)
        except error:
            return False
        return True

    accepted = 0
    for case in itertools.product([32, 24], [16, 40], [False, True], [False, True]):
        with FakeTensorMode():
            one = torch.empty((), device="cuda")
            theirs = accepts(RuntimeError, torch._scaled_mm, *operands(*case, "cuda"), one, one)
        assert accepts(ValueError, sw.check_gpu_scaled_mm, *operands(*case, "cpu")) == theirs, case
        accepted += theirs
    assert accepted == 1


def test_refusals_name_their_cause():
    x, w = randn(4, 8), randn(2, 8, 3)
    with pytest.raises(ValueError, match=r"cannot multiply \(4, 8\) by \(4, 8\)"):
        sw.matmul(x, x)
    with pytest.raises(ValueError, match="int32"):
        sw.grouped_mm(x, w, torch.tensor([1, 4]))
    with pytest.raises(ValueError, match="offs"):
        sw.grouped_mm(x, w, ends(3, 1))
    with pytest.raises(ValueError, match="out is float32, not bfloat16"):
        sw.matmul(x, x.T, out_dtype=torch.bfloat16, out=torch.empty(4, 4))
    with pytest.raises(TypeError):
        sw.matmul(x, "w")
