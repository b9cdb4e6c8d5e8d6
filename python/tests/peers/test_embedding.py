"""Embedding tables against fbgemm-gpu-cpu and PyTorch's quantized operators."""

import random
import warnings

import pytest
import torch
from fbgemm_gpu.split_embedding_configs import FP8QuantizationConfig, SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import (
    BoundsCheckMode,
    EmbeddingLocation,
    PoolingMode,
)
from fbgemm_gpu.split_table_batched_embeddings_ops_inference import (
    IntNBitTableBatchedEmbeddingBagsCodegen,
)
from fbgemm_gpu.tbe.utils.quantize import quantize_embs
from layouts import layout
from safetensors.torch import load_file

import stridewise as sw

pytestmark = pytest.mark.filterwarnings("ignore:To copy construct")

FORMATS = ["fp32", "fp16", "fp8", "int8", "int4", "int2"]
OPERATORS = {8: "byte", 4: "4bit", 2: "2bit"}
OUTPUTS = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}


def randn(rng, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(rng.getrandbits(32)))


def draw_weights(rng, rows, dim):
    weights = randn(rng, rows, dim) * rng.choice([1e-3, 1, 1, 100]) + rng.choice([0, 0, 5])
    weights[rng.randrange(rows)] = rng.choice([0, 0.3, 3])
    return weights


def draw_twins(rng, formats=FORMATS, dim=None, shared=2, **settings):
    """Ours and FBGEMM's, each filled by its own quantizer."""
    formats = rng.choices(formats, k=rng.randint(1, 4))
    # FBGEMM's quantizer needs codes that fill an even number of bytes.
    sizes = [4, 8, 12, 36, 64, 128, 200]
    dims = [dim or rng.choice(sizes) * (2 if name == "int2" else 1) for name in formats]
    weights = [draw_weights(rng, rng.randint(2, 9), dim) for dim in dims]
    features = [*range(len(formats)), *rng.choices(range(len(formats)), k=rng.randint(0, shared))]
    exponent_bits, exponent_bias = rng.choice([(4, 7), (5, 15), (3, 2)])
    fp8 = FP8QuantizationConfig(exponent_bits, exponent_bias)
    for table, name in zip(weights, formats, strict=True):
        if name == "fp8":  # FBGEMM clips what we refuse.
            table.clamp_(-fp8.get("max_position"), fp8.get("max_position"))
    options = {
        "row_alignment": rng.choice([1, 4, 16]),
        "cacheline_alignment": rng.random() < 0.7,
        "feature_table_map": sorted(features),
        "fp8_exponent_bits": exponent_bits,
        "fp8_exponent_bias": exponent_bias,
    }
    specs = [
        ("", *table.shape, SparseType(name), EmbeddingLocation.HOST)
        for table, name in zip(weights, formats, strict=True)
    ]
    theirs = IntNBitTableBatchedEmbeddingBagsCodegen(specs, device="cpu", **options, **settings)
    theirs.initialize_weights()
    theirs.weights_host.zero_()
    theirs.assign_embedding_weights(
        [quantize_embs(w, SparseType(name), fp8) for w, name in zip(weights, formats, strict=True)]
    )
    return sw.EmbeddingTables.quantize(weights, bits=formats, **options), theirs


def draw_bags(rng, tables, limits=None, lowest=0):
    limits = limits or [rows for rows, _ in tables.shapes]
    batch, indices, offsets = rng.randint(1, 5), [], [0]
    for table in tables.feature_table_map:
        for _ in range(batch):
            indices += rng.choices(range(lowest, limits[table]), k=rng.choice([0, 1, 3, 9, 40]))
            offsets.append(len(indices))
    dtype = rng.choice([torch.int32, torch.int64])
    return torch.tensor(indices, dtype=dtype), torch.tensor(offsets, dtype=dtype)


def assert_equal(ours, theirs):
    torch.testing.assert_close(torch.from_dlpack(ours), theirs, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(60))
def test_bytes_and_views_are_fbgemms(seed):
    ours, theirs = draw_twins(random.Random(seed))
    assert_equal(ours.buffer, theirs.weights_host)
    for mode in range(3):
        try:
            wanted = theirs.split_embedding_weights_with_scale_bias(mode)
        except RuntimeError:
            with pytest.raises(ValueError, match="row_alignment"):
                ours.split_embedding_weights_with_scale_bias(mode)
            continue
        got = ours.split_embedding_weights_with_scale_bias(mode)
        assert [[v if v is None else layout(v) for v in views] for views in got] == [
            [v if v is None else layout(v) for v in views] for views in wanted
        ]


@pytest.mark.parametrize("seed", range(90))
def test_lookups_are_fbgemms(seed):
    rng = random.Random(seed)
    mode, dtype = ["sum", "mean", "none"][seed % 3], rng.choice(list(OUTPUTS))
    ours, theirs = draw_twins(
        rng,
        dim=16 if mode == "none" else None,
        pooling_mode=PoolingMode[mode.upper()],
        output_dtype=SparseType(OUTPUTS[dtype]),
    )
    # FBGEMM's FP8 kernel fails on -1.
    indices, offsets = draw_bags(rng, ours, lowest=0 if "fp8" in ours.formats else -1)
    weights = randn(rng, len(indices)) if mode != "none" and rng.random() < 0.5 else None
    got = ours.lookup(indices, offsets, weights, mode, dtype=dtype)
    if dtype == torch.bfloat16:  # FBGEMM rounds ties away from zero.
        exact = torch.from_dlpack(ours.lookup(indices, offsets, weights, mode))
        assert_equal(got, exact.bfloat16())
        got = (exact.view(torch.int32) | 1).view(torch.float32).bfloat16()
    assert_equal(got, theirs(indices, offsets, weights))


@pytest.mark.parametrize("seed", range(20))
def test_pruning_is_fbgemms(seed):
    rng = random.Random(seed)
    settings = {"pooling_mode": PoolingMode.MEAN, "output_dtype": SparseType.FP32}
    # Where features share a table, FBGEMM remaps to wrong rows.
    ours, theirs = draw_twins(rng, ["fp16", "int8", "int4"], shared=0, **settings)
    maps = [torch.tensor(rng.choices(range(-1, rows), k=20)).int() for rows, _ in ours.shapes]
    theirs.set_index_remappings(maps)
    indices, offsets = (x.int() for x in draw_bags(rng, ours, [20] * len(ours)))
    got = ours.with_index_remapping(maps).lookup(indices, offsets, mode="mean")
    assert_equal(got, theirs(indices, offsets))


@pytest.mark.parametrize("seed", range(20))
def test_repairs_are_fbgemms_but_leave_the_inputs_alone(seed):
    rng = random.Random(seed)
    ours, theirs = draw_twins(
        rng, ["int8"], output_dtype=SparseType.FP32, bounds_check_mode=BoundsCheckMode.IGNORE
    )
    indices, offsets = draw_bags(rng, ours, [12] * len(ours), lowest=-3)
    offsets[rng.randrange(len(offsets))] = rng.choice([-5, 10_000])
    before = indices.tolist(), offsets.tolist()
    with pytest.raises(ValueError, match="offset"):
        ours.lookup(indices, offsets)
    with pytest.warns(RuntimeWarning, match="repaired"):
        got = ours.lookup(indices, offsets, bounds_check="warning")
    assert (indices.tolist(), offsets.tolist()) == before
    out = torch.zeros(got.shape)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        ours.lookup(indices, offsets, bounds_check="warning", out=out)
    assert not out.any()
    with pytest.warns(RuntimeWarning):
        assert_equal(
            ours.lookup(indices, offsets, bounds_check="warning", out=out), torch.from_dlpack(got)
        )
    assert_equal(got, theirs(indices, offsets))


@pytest.mark.parametrize("bounds_check", ["error", "warning", "ignore"])
def test_indices_from_the_last_offset_on_are_ignored_as_in_pytorch(bounds_check):
    weights = torch.arange(40.0).view(5, 8)
    tables = sw.EmbeddingTables.quantize([weights], bits=32)
    indices, offsets = torch.tensor([0, 1, 2, 4, 4, 99, -5]), torch.tensor([0, 2, 4])
    factors = torch.tensor([1, 2, 3, 4, 5, 6, torch.nan])
    bag = torch.nn.functional.embedding_bag
    theirs = bag(
        indices, weights, offsets, mode="sum", per_sample_weights=factors, include_last_offset=True
    )
    with warnings.catch_warnings(action="error"):
        assert_equal(tables.lookup(indices, offsets, factors, bounds_check=bounds_check), theirs)
        mean = tables.lookup(indices, offsets, mode="mean", bounds_check=bounds_check)
    # PyTorch's mean would count the padding in the length of the last bag.
    assert_equal(mean, bag(indices[:4], weights, offsets, mode="mean", include_last_offset=True))


def test_a_write_through_either_librarys_views_reaches_both():
    rng = random.Random(1)
    specs = [("", 5, 8, SparseType.INT4, EmbeddingLocation.HOST)]
    theirs = IntNBitTableBatchedEmbeddingBagsCodegen(
        specs, device="cpu", output_dtype=SparseType.FP32
    )
    theirs.fill_random_weights()
    ours = sw.EmbeddingTables.wrap(theirs.weights_host, [(5, 8)], bits=4, row_alignment=1)
    indices, offsets = torch.arange(5), torch.arange(6)
    for tables in ours, theirs:
        codes, scale, bias = tables.split_embedding_weights_with_scale_bias(2)[0]
        scales, biases = randn(rng, 5, 1).half(), randn(rng, 5, 1).half()
        codes.fill_(0x22)
        scale.copy_(scales)
        bias.copy_(biases)
        wanted = (2 * scales.float() + biases.float()).expand(5, 8)
        assert_equal(ours.lookup(indices, offsets), wanted)
        assert_equal(theirs(indices, offsets), wanted)


@pytest.mark.parametrize("bits", OPERATORS)
@pytest.mark.parametrize("dim", [8, 20, 128])
def test_prepacked_rows_and_bags_are_pytorchs(bits, dim):
    rng, operators = random.Random(dim), torch.ops.quantized
    weights = draw_weights(rng, 300, dim)
    packed = getattr(operators, f"embedding_bag_{OPERATORS[bits]}_prepack")(weights)
    tables = sw.EmbeddingTables.quantize([weights], bits=bits)
    converted = sw.EmbeddingTables.from_prepacked([packed], bits=bits)
    assert converted.buffer.tolist() == tables.buffer.tolist()

    if bits == 8:  # Its scale and bias come back rounded to float16.
        tail = packed[:, -8:].contiguous().view(torch.float32)
        packed[:, -8:] = tail.half().float().view(torch.uint8)
    assert_equal(tables.to_prepacked(0), packed)
    unpacked = getattr(operators, f"embedding_bag_{OPERATORS[bits]}_unpack")(packed)
    torch.testing.assert_close(torch.from_dlpack(tables.dequantize(0)), unpacked)

    bag = getattr(operators, f"embedding_bag_{OPERATORS[bits]}_rowwise_offsets")
    indices, offsets = draw_bags(rng, tables)
    for each in None, randn(rng, len(indices)):
        wanted = bag(packed, indices, offsets, per_sample_weights=each, include_last_offset=True)
        assert_equal(tables.lookup(indices, offsets, each), wanted)


@pytest.mark.parametrize("mode", [None, 0, 1, 2])
def test_a_state_dict_survives_safetensors(mode, tmp_path):
    rng, path = random.Random(0), tmp_path / "tables.safetensors"
    options = {"bits": FORMATS, "names": [f"{name}.ü" for name in FORMATS]}
    saved = sw.EmbeddingTables.quantize([randn(rng, 7, 12) for _ in FORMATS], **options)
    sw.save_safetensors(saved.state_dict(mode), path)
    fresh = sw.EmbeddingTables.zeros(saved.shapes, **options)
    state = load_file(path)
    for name, wrong in ("int2.ü.weight", torch.zeros(7, 3)), ("other", torch.zeros(1)):
        with pytest.raises(ValueError, match=name):
            fresh.load_state_dict(state | {name: wrong}, mode)
    assert not any(fresh.buffer.tolist())
    fresh.load_state_dict(state, mode)
    assert fresh.buffer.tolist() == saved.buffer.tolist()


@pytest.mark.parametrize("seed", range(10))
def test_fbgemms_views_load_as_a_state_dict(seed):
    ours, theirs = draw_twins(random.Random(seed))
    ours.buffer.fill_(0)
    state = {}
    for name, (weight, header) in zip(ours.names, theirs.split_embedding_weights(), strict=True):
        state[f"{name}.weight"] = weight
        if header is not None:
            state[f"{name}.weight_qscaleshift"] = header
    ours.load_state_dict(state, 1)
    assert_equal(ours.buffer, theirs.weights_host)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((4, "fp8", {}), (4, "fp8", {"fp8_exponent_bits": 5, "fp8_exponent_bias": 15})),
        ((4, "fp8", {}), (4, "fp8", {"fp8_exponent_bias": 8})),
        ((4, "fp16", {}), (8, "fp8", {})),
        ((4, "int8", {}), (8, "int4", {})),
    ],
)
def test_a_stored_state_dict_is_refused_by_another_format(first, second, tmp_path):
    both = [
        sw.EmbeddingTables.quantize([torch.ones(3, dim)], bits=bits, **options)
        for dim, bits, options in (first, second)
    ]
    for saved, other in both, both[::-1]:
        sw.save_safetensors(saved.state_dict(), tmp_path / "tables.safetensors")
        with pytest.raises(ValueError, match=f"was saved as {saved.formats[0]}"):
            other.load_state_dict(load_file(tmp_path / "tables.safetensors"))
        assert_equal(other.dequantize(0), torch.ones(other.shapes[0]))


@pytest.mark.parametrize(("bits", "bias"), [(4, 7), (5, 15), (3, 2), (2, 0), (6, 31)])
def test_fp8_refuses_exactly_the_rows_that_fbgemm_clips(bits, bias):
    fp8 = FP8QuantizationConfig(bits, bias)
    options = {"bits": "fp8", "fp8_exponent_bits": bits, "fp8_exponent_bias": bias}
    tables = sw.EmbeddingTables.zeros([(1, 32)], **options)
    half_step = 2.0 ** (2**bits - 2 - bias) * 2.0 ** (bits - 8)
    for value in torch.linspace(0.9, 1.3, 41) * fp8.get("max_position"):
        row = value.expand(1, 32).contiguous()
        codes, _ = quantize_embs(row, SparseType.FP8, fp8)
        theirs = torch.ops.fbgemm.HFP8QuantizedToFloat(codes, bits, bias)
        if value - theirs[0, 0] < half_step or value <= fp8.get("max_position"):
            tables.quantize_rows_(0, row)
            assert_equal(tables.dequantize(0), theirs)
        else:
            with pytest.raises(ValueError, match=r"row 0 .* overflows fp8"):
                tables.quantize_rows_(0, row)


def test_a_very_long_bag_has_pytorchs_bits():
    weights = randn(random.Random(0), 50, 8).abs()
    indices, offsets = torch.arange(1 << 18) % 50, torch.tensor([0, 1 << 18])
    wanted = torch.nn.functional.embedding_bag(indices, weights, offsets[:1], mode="sum")
    assert_equal(sw.EmbeddingTables.quantize([weights], bits=32).lookup(indices, offsets), wanted)


def test_out_and_pieces():
    tables = sw.EmbeddingTables.zeros([(3, 2)], bits=32)
    tables.quantize_rows_(0, torch.tensor([[1.0, 2.0]]), first_row=2)
    out = torch.ones(2, 2).T
    tables.lookup(torch.tensor([2, 2, 0]), torch.tensor([0, 2, 3]), out=out)
    assert out.tolist() == [[2, 4], [0, 0]]


def test_refusals_name_their_cause():
    tables = sw.EmbeddingTables.zeros([(3, 2)], bits=8)
    one, ends = torch.tensor([0]), torch.tensor([0, 1])
    for error, text, call in [
        (ValueError, "bits '3'", lambda: tables.zeros([(1, 2)], bits=3)),
        (ValueError, "2 formats", lambda: tables.zeros([(1, 2)], bits=[8, 4])),
        (ValueError, r"\(rows, dim\)", lambda: tables.zeros([(1, 2, 3)], bits=8)),
        (TypeError, "list or tuple of str", lambda: tables.zeros([(1, 2)], bits=8, names="a")),
        (ValueError, "float16", lambda: tables.quantize([torch.tensor([[0, 1e5]])], bits=4)),
        (ValueError, "mode 3", lambda: tables.split_embedding_weights_with_scale_bias(3)),
        (ValueError, "sum, mean, none", lambda: tables.lookup(one, ends, mode="max")),
        (IndexError, "index 3 at position 0", lambda: tables.lookup(one + 3, ends)),
        (IndexError, "no table 1", lambda: tables.dequantize(1)),
        (RuntimeError, "detach", lambda: tables.lookup(one, ends, sw.zeros(1).requires_grad_())),
    ]:
        with pytest.raises(error, match=text):
            call()
