"""Long sums are no more than ten times as far from a float64 result as PyTorch's are."""

import pytest
import torch
import torch.nn.functional as F

import stridewise as sw

LONG = (1 << 18) + 32
DATA = {"normal": torch.randn, "positive": torch.rand}


@pytest.fixture(params=DATA)
def draw(request):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: DATA[request.param](shape, generator=generator)


def assert_no_drift(ours, theirs, exact):
    def error(result):
        return (result.double() - exact).abs().max()

    ours = torch.from_dlpack(ours.detach())
    one_rounding = torch.finfo(ours.dtype).eps / 2 * exact.abs().max()
    assert error(ours) <= 10 * max(error(theirs), one_rounding)


def compare_both_passes(ours, theirs, inputs, upstream):
    def run(function, leaves, upstream):
        result = function(*(leaf.requires_grad_() for leaf in leaves))
        result.backward(upstream)
        return [result.detach(), *(leaf.grad for leaf in leaves)]

    for results in zip(
        run(ours, [sw.from_dlpack(x).clone() for x in inputs], upstream),
        run(theirs, [x.clone() for x in inputs], upstream),
        run(theirs, [x.double() for x in inputs], upstream.double()),
        strict=True,
    ):
        assert_no_drift(*results)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((LONG,), (LONG,)),
        ((3, LONG), (LONG,)),
        ((LONG,), (LONG, 3)),
        ((2, 2, LONG), (LONG, 2)),
        ((40, 20_000), (20_000, 70)),
        ((LONG, 3), (3, 2)),
        ((3, 2), (2, LONG)),
        ((4096, 2, 2), (1, 2, 2)),
    ],
)
def test_products_and_their_gradients(draw, left, right):
    a, b = draw(*left), draw(*right)
    compare_both_passes(sw.matmul, torch.matmul, [a, b], draw(*(a @ b).shape))


def test_a_sum_of_ones_passes_two_to_the_24th():
    ones = torch.ones(1, dtype=torch.bfloat16).expand(3 << 23)
    assert sw.matmul(ones, ones).item() == 3 << 23


def test_scaled_and_grouped_products(draw):
    a, b = draw(2, LONG).to(torch.float8_e4m3fn), draw(3, LONG).to(torch.float8_e4m3fn).T
    exact, one = a.double() @ b.double(), torch.ones(1)
    ours = sw.scaled_mm(a, b, one, one, out_dtype=torch.float32)
    assert_no_drift(ours, a.float() @ b.float(), exact)

    a, b = draw(2, LONG), draw(LONG, 3)
    ours = sw.grouped_mm(a, b, torch.tensor([5, LONG], dtype=torch.int32))[1]
    assert_no_drift(ours, a[:, 5:] @ b[5:], a[:, 5:].double() @ b[5:].double())


@pytest.mark.parametrize(("queries", "keys"), [(3, LONG), (LONG // 2, 5)])
def test_attention_and_its_gradients(draw, queries, keys):
    inputs = [draw(1, 1, queries, 4), draw(1, 1, keys, 4), draw(1, 1, keys, 4), draw(1, keys)]
    compare_both_passes(
        sw.scaled_dot_product_attention,
        F.scaled_dot_product_attention,
        inputs,
        draw(1, 1, queries, 4),
    )


def test_the_gradient_of_a_broadcast(draw):
    inputs = [draw(LONG, 4), draw(4)]
    compare_both_passes(lambda x, y: x * y, torch.mul, inputs, draw(LONG, 4))
