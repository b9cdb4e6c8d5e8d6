"""NVFP4 and FP8: each recipe against the library that it names, and products against PyTorch."""

from types import SimpleNamespace

import pytest
import torch
from compressed_tensors.compressors.nvfp4.helpers import pack_fp4_to_uint8
from compressed_tensors.quantization import preset_name_to_scheme
from compressed_tensors.quantization.lifecycle.forward import dequantize, quantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from torchao.quantization import quant_primitives as torchao_fp8
from transformers.integrations.finegrained_fp8 import Fp8Quantize

import stridewise as sw

every_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
FORMATS = ["mxfp4", "nvfp4", "nvfp4_divided", "fp8_1x128", "fp8_128x128", "fp8_row", "fp8_tensor"]
FORMATS += ["fp8_128x128_ue8m0", "fp8_e5m2_1x128"]
every_format = pytest.mark.parametrize("format", FORMATS)


def as_torch(tensor):
    return torch.from_dlpack(tensor)


def assert_same_bytes(ours, theirs):
    ours, theirs = (t.reshape(-1).view(torch.uint8) for t in (as_torch(ours), theirs))
    assert torch.equal(ours, theirs)


def sample(*shape, dtype=torch.float32, spread=14):
    """Rows of very different sizes, so that some NVFP4 scales are subnormal or zero."""
    generator = torch.Generator().manual_seed(shape[-1])
    sizes = torch.randint(-spread, 8, (*shape[:-1], 1), generator=generator)
    return (torch.randn(shape, generator=generator) * 2.0**sizes).to(dtype)


@every_dtype
@pytest.mark.parametrize("swizzled", [False, True])
def test_nvfp4_has_torchaos_bytes(dtype, swizzled):
    x = sample(300, 528, dtype=dtype)
    scale = per_tensor_amax_to_scale(x.abs().max())
    theirs = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=scale, is_swizzled_scales=swizzled)
    ours = sw.quantize_mx(x, format="nvfp4", scale_layout="swizzled" if swizzled else "compact")
    assert_same_bytes(ours.tensor_scale, scale)
    assert_same_bytes(ours.scales, theirs.scale)
    assert_same_bytes(ours.data, theirs.qdata)
    assert torch.equal(as_torch(ours.dequantize()), theirs.dequantize(torch.float32))


def test_torchaos_experts_are_wrapped_without_a_copy():
    x = sample(3, 32, 64)
    scales = per_tensor_amax_to_scale(x.abs().amax((1, 2), keepdim=True))
    theirs = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=scales)
    data = theirs.qdata.view(torch.float4_e2m1fn_x2)
    wrapped = sw.MxTensor(data, theirs.scale, format="nvfp4", tensor_scale=scales)
    ours = sw.quantize_mx(x, format="nvfp4", per_matrix=True)
    assert wrapped.data.data_ptr() == data.data_ptr()
    assert_same_bytes(ours.data, theirs.qdata)
    assert wrapped[1].dequantize().tolist() == ours.dequantize()[1].tolist()


@every_dtype
def test_nvfp4_has_compressed_tensors_bytes(dtype):
    x = sample(300, 528, dtype=dtype)
    args = preset_name_to_scheme("NVFP4A16", ["Linear"]).weights
    whole = generate_gparam(x.min(), x.max())
    blocks = x.unflatten(1, (-1, 16))
    scales, zeros = calculate_qparams(blocks.amin(-1), blocks.amax(-1), args, whole)
    codes = quantize(x, scales, None, args, global_scale=whole)
    ours = sw.quantize_mx(x, format="nvfp4_divided")
    assert not zeros.float().any()
    assert_same_bytes(ours.tensor_scale, whole)
    assert_same_bytes(ours.scales, scales.to(torch.float8_e4m3fn))
    assert_same_bytes(ours.data, pack_fp4_to_uint8(codes))
    back = dequantize(codes.float(), scales.float(), None, args, global_scale=whole)
    assert torch.equal(as_torch(ours.dequantize()), back)


@every_dtype
@pytest.mark.parametrize("element", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
@pytest.mark.parametrize(
    ("name", "block"),
    [("1x128", [1, 128]), ("128x128", [128, 128]), ("row", [1, 384]), ("tensor", [256, 384])],
)
def test_fp8_has_torchaos_bytes(dtype, element, name, block):
    x = sample(256, 384, dtype=dtype)
    scales = torchao_fp8._choose_scale_float8(x, block, element)
    data = torchao_fp8._quantize_affine_float8(x, scales, element)
    prefix = "fp8_e5m2_" if element == torch.float8_e5m2 else "fp8_"
    ours = sw.quantize_mx(x, format=prefix + name, recipe="torchao")
    assert_same_bytes(ours.scales, scales)
    assert_same_bytes(ours.data, data)
    assert_same_bytes(
        ours.dequantize(dtype), torchao_fp8._dequantize_affine_float8(data, scales, dtype)
    )


@every_dtype
@pytest.mark.parametrize("scale_fmt", ["float", "ue8m0"])
@pytest.mark.parametrize("rows", [1, 128])
def test_fp8_has_transformers_bytes(dtype, scale_fmt, rows):
    x = sample(2, 256, 512, dtype=dtype)
    # Maxima just above 448 times a power of two, where a float32 logarithm rounds down.
    x[0, :, :128] = (1.75 + torch.arange(256)[:, None] % 16 * 2.0**-23) * 2.0**-20
    x[1, :128] = 0
    config = SimpleNamespace(weight_block_size=(rows, 128), scale_fmt=scale_fmt)
    theirs = Fp8Quantize(SimpleNamespace(quantization_config=config))._quantize_one("w", x)
    name = f"fp8_{rows}x128" + ("_ue8m0" if scale_fmt == "ue8m0" else "")
    ours = sw.quantize_mx(x, format=name, recipe="transformers")
    assert_same_bytes(ours.scales, theirs["w_scale_inv"])
    assert_same_bytes(ours.data, theirs["w"])


@every_format
def test_columnwise_is_rowwise_of_the_transpose(format):
    x = sample(160, 200)
    columnwise = sw.quantize_mx(x, format=format, direction="columnwise").dequantize()
    assert columnwise.tolist() == sw.quantize_mx(x.T, format=format).dequantize().mT.tolist()


@pytest.mark.parametrize(("format", "at_most"), [("mxfp4", 0.99), ("nvfp4", 0.88)])
def test_the_search_lowers_the_error_of_every_block(format, at_most):
    x = sample(256, 512, spread=0)

    def errors(rounding):
        back = as_torch(sw.quantize_mx(x, format=format, rounding=rounding).dequantize())
        return (back - x).square().unflatten(1, (-1, 32)).sum(-1)

    assert (errors("search") <= errors("rceil") * 1.01).all()
    assert errors("search").sum().sqrt() <= at_most * errors("rceil").sum().sqrt()


@every_format
def test_experts_and_their_gradients_match_pytorch(format):
    rows = [5, 0, 131]
    members = [sw.from_dlpack(sample(n, 160, spread=0)).requires_grad_() for n in rows]
    weights = sw.from_dlpack(sample(3, 48, 160, spread=0)).requires_grad_()
    tokens = sw.GroupedTensor.from_tensors(members).quantize_mx(format=format)
    packed = sw.quantize_mx(weights, format=format, per_matrix=True)
    y = sw.grouped_mm(tokens, packed.mT, out_dtype=sw.float32)
    dy = sample(sum(rows), 48, spread=0)
    y.values.backward(dy.flatten())

    assert tokens.format == packed.format == format
    for g, part in enumerate(dy.split(rows)):
        x, w = (as_torch(t.detach().dequantize()).double() for t in (tokens[g], packed[g]))
        pairs = [(y[g].detach(), x @ w.T), (members[g].grad, part.double() @ w)]
        for ours, theirs in [*pairs, (weights.grad[g], part.double().T @ x)]:
            assert (as_torch(ours) - theirs).norm() <= 1e-6 * theirs.norm()


@every_format
def test_views_pass_gradients(format):
    x = sw.from_dlpack(sample(2, 256, 128)).requires_grad_()
    packed = sw.quantize_mx(x, format=format)
    top, bottom = packed[1].split(128)
    assert top.shape == bottom.shape == packed[-1, ..., :128, :].shape == (128, 128)
    bottom.dequantize().backward(torch.ones(128, 128))
    wanted = torch.zeros(2, 256, 128)
    wanted[1, 128:] = 1
    assert torch.equal(as_torch(x.grad), wanted)


@pytest.mark.parametrize(
    ("left", "right"),
    [("fp8_1x128", "fp8_128x128"), ("fp8_128x128", "fp8_1x128"), ("nvfp4", "nvfp4")],
)
def test_scaled_mm_takes_block_scales(left, right):
    amax = {"amax": 2688} if left == "nvfp4" else {}  # A tensor scale of 1.
    a = sw.quantize_mx(sample(130, 384, spread=0), format=left, **amax)
    b = sw.quantize_mx(sample(200, 384, spread=0), format=right, **amax)
    ours = sw.scaled_mm(a.data, b.data.mT, a.scales, b.scales.mT, out_dtype=sw.float32)
    theirs = as_torch(a.dequantize()).double() @ as_torch(b.dequantize()).double().T
    assert (as_torch(ours) - theirs).norm() <= 1e-6 * theirs.norm()
    if left != "nvfp4":
        with pytest.raises(ValueError, match="carry no gradient"):
            sw.scaled_mm(a.data, b.data.mT, a.scales.clone().requires_grad_(), b.scales.mT)


def test_a_group_releases_its_tensor_scales_too():
    plain = sw.GroupedTensor.from_tensors([sample(n, 32) for n in (3, 0, 40)])
    group, backup = (plain.quantize_mx(format="nvfp4") for _ in range(2))
    wrapped = sw.GroupedTensor.wrap_mx(group.layout, group.buffers(), format="nvfp4")
    saved = group.requantize_columnwise()
    group.release()
    assert wrapped.released
    with pytest.raises(RuntimeError, match="released"):
        wrapped.buffers()[2].tolist()
    assert saved.dequantize(direction="columnwise").shape == (43, 32)
    group.restore(backup)
    assert wrapped.dequantize().values.tolist() == backup.dequantize().values.tolist()
