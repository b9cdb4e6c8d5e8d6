"""stridewise.torch, against PyTorch's own arithmetic on the values that the codes stand for."""

import copy
import doctest
import io
import itertools
import pickle

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.functional import embedding_bag

import stridewise as sw
import stridewise.torch as st
from stridewise.testing import assert_layouts

OPS = torch.ops.stridewise
FORMATS = ["mxfp8", "mxfp4", "nvfp4", "fp8_1x128", "fp8_128x128", "fp8_row", "fp8_tensor"]
E4M3 = torch.float8_e4m3fn


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def ends(*values):
    return torch.tensor(values, dtype=torch.int32)


def rounded(x, format, direction="rowwise"):
    """The values that the codes of `x` stand for, with a gradient that passes straight through."""
    if format is None:
        return x
    mx = sw.quantize_mx(x.detach(), format=format, direction=direction, per_matrix=True)
    return torch.from_dlpack(mx.dequantize()) + (x - x.detach())


def one_by_one(a, b, offs):
    """torch._grouped_mm with any sizes, as a product for each group."""
    if offs is None:
        return a @ b
    spans = [slice(*pair) for pair in itertools.pairwise([0, *offs.tolist()])]
    if a.dim() == b.dim():
        return torch.stack([a[:, span] @ b[span] for span in spans])
    if a.dim() == 3:
        return one_by_one(b.mT, a.mT, offs).mT
    rest = a.new_zeros(len(a) - spans[-1].stop, b.shape[-1])
    return torch.cat([*(a[span] @ b[g] for g, span in enumerate(spans)), rest])


def assert_same_with_gradients(got, wanted, leaves, tolerance=1e-4):
    dy = torch.randn_like(wanted)
    ours, theirs = ((y, *torch.autograd.grad(y, leaves, dy)) for y in (got, wanted))
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


def test_the_example_in_the_docstring():
    result = doctest.testmod(st)
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("direction", ["rowwise", "columnwise"])
@pytest.mark.parametrize("format", FORMATS)
def test_quantizing_gives_the_librarys_codes_and_passes_gradients(format, direction):
    x = leaf(2, 160, 288)
    q = st.quantize(x, format, direction=direction)
    assert q.carrier.untyped_storage().nbytes() == x.element_size()
    assert not any(buffer.requires_grad for buffer in q.codes)
    assert_same_with_gradients(st.dequantize(q.mT), rounded(x, format, direction).mT, [x], 0)


FORMS = {
    "rows": ((70, 64), (3, 64, 32), (20, 20, 65)),
    "depth": ((32, 96), (96, 64), (32, 32, 64)),
    "columns": ((3, 32, 64), (64, 96), (32, 32, 64)),
    "stacks": ((3, 5, 64), (3, 64, 32), None),
}


@pytest.mark.parametrize("formats", [(None, None), ("mxfp8", None), ("mxfp4", "nvfp4")])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_grouped_mm_and_its_gradients(form, transposed, formats):
    a_shape, (*stack, k, n), cuts = FORMS[form]
    a, stored = leaf(*a_shape), leaf(*stack, n, k) if transposed else leaf(*stack, k, n)
    offs = cuts and ends(*cuts)
    x, w = (
        t if f is None else st.quantize(t, f) for t, f in zip((a, stored), formats, strict=True)
    )
    plain = rounded(stored, formats[1])
    assert_same_with_gradients(
        st.grouped_mm(x, w.mT if transposed else w, offs),
        one_by_one(rounded(a, formats[0]), plain.mT if transposed else plain, offs),
        [a, stored],
    )


def test_second_derivatives_reach_both_operands():
    x, w, offs = leaf(9, 32), leaf(2, 32, 32), ends(4, 9)

    def penalty(y):
        return sum(
            g.square().sum() for g in torch.autograd.grad(y.sum(), (x, w), create_graph=True)
        )

    ours = penalty(st.grouped_mm(st.quantize(x), w.mT, offs, b_format="mxfp8"))
    theirs = penalty(one_by_one(rounded(x, "mxfp8"), rounded(w, "mxfp8").mT, offs))
    assert_same_with_gradients(ours, theirs, [x, w], 1e-3)


def test_tokens_that_arrive_quantized_get_their_gradient():
    layer, x, offs = st.Experts(2, 64, 8), leaf(9, 64), ends(4, 9)
    sent = st.quantize(x)
    received = st.Quantized.wrap(*(b.clone() for b in sent.codes), dtype=torch.float32)
    received.carrier.requires_grad_()
    layer(received, offs).square().sum().backward()
    layer(x, offs).square().sum().backward()
    assert torch.equal(received.carrier.grad, x.grad)


def test_a_tangent_is_refused_and_not_dropped():
    a, b, *scales, bias = scaled_operands()
    _, module, indices, offsets = bags()
    calls = {
        (4, 32): st.quantize,
        (1, 4, 32): lambda x: st.grouped_mm(x, torch.ones(1, 32, 2)),
        bias.shape: lambda x: st.scaled_mm(a, b, *scales, x),
        (12,): lambda x: module(indices, offsets, x),
    }
    for shape, call in calls.items():
        with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
            call(forward_ad.make_dual(torch.ones(shape), torch.ones(shape)))


@pytest.mark.parametrize("format", FORMATS)
def test_quantized_values_can_be_pickled(format):
    q = st.quantize(torch.randn(3, 64), format).mT
    for twin in pickle.loads(pickle.dumps(q)), copy.deepcopy(q):
        assert twin.data.dtype == q.data.dtype
        assert torch.equal(st.dequantize(twin), st.dequantize(q))


def scaled_operands():
    a, b = torch.randn(5, 32).to(E4M3), torch.randn(16, 32).to(E4M3).T
    return a, b, leaf(5, 1), leaf(1, 16), leaf(16)


def test_scaled_mm_and_its_gradients():
    a, b, scale_a, scale_b, bias = scaled_operands()
    one = leaf()
    for left, right in (scale_a, scale_b), (one, scale_b):
        assert_same_with_gradients(
            st.scaled_mm(a, b, left, right, bias, out_dtype=torch.float32),
            (a.float() * left) @ (b.float() * right) + bias,
            [left, right, bias],
        )


def test_scaled_mm_takes_blocks_and_refuses_their_gradient():
    x, w = st.quantize(torch.randn(5, 64)), st.quantize(torch.randn(8, 64))
    got = st.scaled_mm(x.data, w.data.T, x.scales, w.scales.T, out_dtype=torch.float32)
    torch.testing.assert_close(got, st.dequantize(x) @ st.dequantize(w).T)
    with pytest.raises(ValueError, match="have no gradient"):
        st.scaled_mm(x.data.clone().requires_grad_(), w.data.T, x.scales, w.scales.T)


def bags(pruned=False, bits=(8, 4)):
    tables = sw.EmbeddingTables.quantize(
        [torch.randn(9, 8), torch.randn(7, 4)], bits=bits, feature_table_map=[0, 1, 0]
    )
    if pruned:
        tables = tables.with_index_remapping([ends(*range(8, -1, -1)), ends()])
    indices, offsets = torch.randint(7, (12,)), torch.tensor([1, 3, 3, 4, 8, 9, 11])
    return tables, st.EmbeddingBags(tables), indices, offsets


@pytest.mark.parametrize("pruned", [False, True])
def test_lookup_and_the_gradient_of_its_weights(pruned):
    tables, module, indices, offsets = bags(pruned)
    weights = leaf(12)
    rows = [torch.from_dlpack(tables.dequantize(table)) for table in range(2)]
    rows[0] = rows[0].flip(0) if pruned else rows[0]
    pooled = []
    for feature, table in enumerate(tables.feature_table_map):
        bounds = offsets[2 * feature : 2 * feature + 3]
        own = slice(bounds[0], bounds[-1])
        starts = bounds[:-1] - bounds[0]
        pooled.append(
            embedding_bag(
                indices[own], rows[table], starts, mode="sum", per_sample_weights=weights[own]
            )
        )
    assert_same_with_gradients(module(indices, offsets, weights), torch.cat(pooled, 1), [weights])


def test_tables_are_saved_with_their_layout():
    _, module, indices, offsets = bags()
    file = io.BytesIO()
    torch.save(module.state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()))
    fresh, other = bags()[1], bags(bits=(4, 4))[1]
    fresh.load_state_dict(state)
    for twin in fresh, copy.deepcopy(module):
        assert torch.equal(twin(indices, offsets), module(indices, offsets))
    before = other.weights.clone()
    with pytest.raises(ValueError, match="the tables were saved as"):
        other.load_state_dict(state)
    assert torch.equal(other.weights, before)


def examples():
    """A call of each operator."""
    x = torch.nn.Parameter(torch.randn(40, 64))
    w = torch.nn.Parameter(torch.randn(2, 32, 64))
    q, offs = st.quantize(x.detach()), ends(7, 38)
    carrier = q.carrier.requires_grad_()
    _, module, indices, offsets = bags()
    tables = module.weights, [], module.layout, indices, offsets
    weights = (w, [], "mxfp4", "rowwise", True, offs, torch.float32)
    (a, b, *rest), floats = scaled_operands(), [torch.float32] * 3
    return {
        "quantize": (x, "mxfp8", "rowwise", "rceil"),
        "quantize nvfp4": (w, "nvfp4", "columnwise", "rceil"),
        "dequantize": (carrier, q.codes, "mxfp8", "rowwise", torch.float32),
        "grouped_mm": (x, [], "", "rowwise", False, *weights),
        "grouped_mm codes": (carrier, q.codes, "mxfp8", "rowwise", False, *weights),
        "scaled_mm": (a.view(torch.uint8), b.view(torch.uint8), *rest, E4M3, E4M3, *floats),
        "embedding_lookup": (*tables, leaf(12), "sum", torch.float32),
        "embedding_lookup_backward": (*tables, torch.randn(2, 20)),
    }


@pytest.mark.parametrize("name", examples())
def test_opcheck(name):
    torch.library.opcheck(getattr(OPS, name.split()[0]).default, examples()[name])


@pytest.mark.parametrize("name", examples())
def test_layouts(name):
    assert_layouts(
        getattr(OPS, name.split()[0]).default, examples()[name], combinations=8, shapes=[]
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_operator_compiles_into_one_graph(dynamic):
    layer = st.Experts(3, 64, 32, weight_format="nvfp4")
    _, module, indices, offsets = bags()
    a, b, scale_a, scale_b, bias = scaled_operands()
    weights = leaf(12)

    def model(x, offs):
        return (
            layer(x * 2, offs).square().sum()
            + st.dequantize(st.quantize(x, "mxfp4").mT).square().sum()
            + st.scaled_mm(a, b, scale_a, scale_b, bias, out_dtype=torch.float32).sum()
            + module(indices, offsets, weights).square().sum()
        )

    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic)
    for rows in (40, 57) if dynamic else (40,):
        x, offs = leaf(rows, 64), ends(9, 9, rows - 2)
        leaves = [x, layer.weight, scale_a, bias, weights]
        assert_same_with_gradients(compiled(x, offs), model(x, offs), leaves)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_layer_saves_little_more_than_half_of_its_input(compiled):
    layer = st.Experts(4, 256, 64, dtype=torch.bfloat16)
    x, saved = leaf(512, 256, dtype=torch.bfloat16), []
    model = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        model(x, ends(100, 100, 300, 512)).sum().backward()
    own = layer.weight.untyped_storage().data_ptr()
    kept = sum(t.nbytes for t in saved if t.untyped_storage().data_ptr() != own)
    assert 0.5 < kept / x.nbytes <= 0.55
    assert layer.weight.grad.stride() == layer.weight.stride()
    assert not layer.weight.grad[1].any()


def test_a_layer_follows_autocast_and_takes_no_tokens():
    layer = st.Experts(2, 32, 8)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(leaf(3, 32), ends(1, 3)).dtype == torch.bfloat16
    layer(leaf(0, 32), ends(0, 0)).sum().backward()
    assert torch.equal(layer.weight.grad, torch.zeros(2, 8, 32))
    meta = st.Experts(2, 32, 8, device="meta")
    assert meta(torch.empty(3, 32, device="meta"), ends(1, 3).to("meta")).shape == (3, 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: st.quantize(torch.ones(32)), "not rank 1"),
        (lambda: st.quantize(torch.ones(2, 33)), "32"),
        (lambda: st.quantize(torch.ones(32, 3), "mxfp4", direction="columnwise"), "pairs"),
        (lambda: st.quantize(torch.ones(2, 32), "fp3"), "fp3"),
        (lambda: st.Experts(2, 32, 8)(torch.ones(3, 64), ends(1, 3)), "summed sizes differ"),
        (lambda: st.Experts(2, 32, 8)(torch.ones(3, 32), ends(1, 4)), "offs"),
        (lambda: st.Experts(2, 32, 8)(torch.ones(3, 32), torch.tensor([1, 3])), "int32"),
        (lambda: st.Quantized.wrap(torch.ones(2, 32), torch.ones(2, 1)), "mxfp8 has data and"),
        (lambda: st.grouped_mm(torch.ones(3, 32), torch.ones(2, 32, 8)), "needs offs"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call()
