"""Quantized checkpoints that the peers write, read by `stridewise dequantize` and by Python."""

import json
import subprocess

import pytest
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.entrypoints.convert.converters import ModelOptConverter
from compressed_tensors.quantization import (
    QuantizationArgs,
    QuantizationScheme,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import load_file, save_file
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import stridewise as sw

BF16 = torch.bfloat16


def weight(*shape):
    torch.manual_seed(0)
    return (torch.randn(shape) * torch.logspace(-2, 0, shape[-2])[:, None]).to(BF16)


def run(*words):
    return subprocess.run(["stridewise", *words], capture_output=True, text=True)


def saved(tmp_path, tensors, method="compressed-tensors"):
    (folder := tmp_path / "in").mkdir()
    save_file({k: v.contiguous() for k, v in tensors.items()}, folder / "model.safetensors")
    config = {"dtype": "bfloat16", "quantization_config": {"quant_method": method}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def dequantized(folder):
    done = run("dequantize", folder, "-o", folder.parent / "out")
    assert done.returncode == 0, done.stderr
    return load_file(folder.parent / "out/model.safetensors")


def check(folder, wanted, form):
    """Both readers give `wanted`, and nothing else, under the name m.weight."""
    torch.testing.assert_close(dequantized(folder), {"m.weight": wanted}, rtol=0, atol=0)
    for mmap in (False, True):
        mx = sw.load_safetensors(folder, quantized=True, mmap=mmap)["m.weight"]
        assert mx.format == form
        assert torch.equal(torch.from_dlpack(mx.dequantize(sw.bfloat16)), wanted)


def compressed(values, scheme, form):
    """The tensors of one module as compressed-tensors stores them, and their values."""
    args = scheme.weights
    rows, cols = values.shape
    shapes = {"tensor": (rows, cols), "channel": (1, cols), "block": (128, 128)}
    high, wide = shapes.get(args.strategy, (1, args.group_size))
    padded = torch.nn.functional.pad(values, (0, -cols % wide, 0, -rows % high))
    blocks = padded.unflatten(1, (-1, wide)).unflatten(0, (-1, high))
    low, top = blocks.amin((1, 3)), blocks.amax((1, 3))
    if args.strategy == "tensor":
        low, top = low.flatten(), top.flatten()
    state = {"weight": values}
    if args.strategy == "tensor_group":
        state["weight_global_scale"] = generate_gparam(values.min(), values.max())
    scale, zero = calculate_qparams(low, top, args, state.get("weight_global_scale"))
    compressor = BaseCompressor.get_value_from_registry(form)
    state = compressor.compress(state | {"weight_scale": scale, "weight_zero_point": zero}, scheme)
    wanted = compressor.decompress(state, scheme)["weight"]
    assert (wanted - values).norm() < 0.6 * values.norm()
    return {f"m.{name}": tensor for name, tensor in state.items()}, wanted.to(BF16)


@pytest.mark.parametrize(
    ("preset", "stored_as", "form"),
    [
        ("NVFP4A16", "nvfp4-pack-quantized", "nvfp4_divided"),
        ("MXFP4A16", "mxfp4-pack-quantized", "mxfp4"),
        ("MXFP8A16", "mxfp8-quantized", "mxfp8"),
        ("FP8", "float-quantized", "fp8_tensor"),
        ("FP8_DYNAMIC", "float-quantized", "fp8_row"),
        ("FP8_BLOCK", "float-quantized", "fp8_128x128"),
    ],
)
def test_floats_of_compressed_tensors(tmp_path, preset, stored_as, form):
    scheme = preset_name_to_scheme(preset, ["Linear"])
    tensors, wanted = compressed(weight(200, 288), scheme, stored_as)
    check(saved(tmp_path, tensors), wanted, form)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(
    ("bits", "strategy", "stored_as"),
    [
        (4, "group", "pack-quantized"),
        (2, "group", "pack-quantized"),
        (8, "channel", "pack-quantized"),
        (4, "tensor", "pack-quantized"),
        (8, "channel", "int-quantized"),
    ],
)
def test_integers_of_compressed_tensors(tmp_path, bits, strategy, stored_as, symmetric):
    group = 32 if strategy == "group" else None
    args = QuantizationArgs(num_bits=bits, strategy=strategy, group_size=group, symmetric=symmetric)
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    tensors, wanted = compressed(weight(43, 288 if group else 101), scheme, stored_as)
    folder = saved(tmp_path, tensors)
    torch.testing.assert_close(dequantized(folder), {"m.weight": wanted}, rtol=0, atol=0)
    assert sw.load_safetensors(folder, quantized=True).keys() == tensors.keys()


def test_three_bits_are_refused(tmp_path):
    args = QuantizationArgs(num_bits=3, strategy="group", group_size=32)
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    tensors, _ = compressed(weight(8, 64), scheme, "pack-quantized")
    done = run("dequantize", saved(tmp_path, tensors), "-o", tmp_path / "out")
    assert done.returncode == 1
    assert '"m.weight_packed" is quantized, but not in a form' in done.stderr


def test_nvfp4_in_the_naming_of_modelopt(tmp_path):
    values = weight(40, 96)
    theirs = NVFP4Tensor.to_nvfp4(
        values, per_tensor_scale=per_tensor_amax_to_scale(values.abs().max())
    )
    tensors = {
        "m.weight": theirs.qdata,
        "m.weight_scale": theirs.scale,
        "m.weight_scale_2": theirs.per_tensor_scale,
        "m.input_scale": torch.tensor(1.0),
    }
    # compressed-tensors takes these for ModelOpt's.
    assert "m.weight_global_scale" in ModelOptConverter(quant_algo="NVFP4").validate(dict(tensors))
    wanted = theirs.dequantize(torch.float32).to(BF16)
    check(saved(tmp_path, tensors, "modelopt"), wanted, "nvfp4")


@pytest.mark.parametrize(
    ("scale_fmt", "block", "form"),
    [
        ("float", (128, 128), "fp8_128x128"),
        ("ue8m0", (128, 128), "fp8_128x128_ue8m0"),
        ("ue8m0", (1, 32), "mxfp8"),
        ("float", None, "fp8_tensor"),
    ],
)
@pytest.mark.parametrize("shape", [(256, 384), (2, 256, 256)])
def test_fp8_of_transformers(tmp_path, shape, scale_fmt, block, form):
    class Quantizer:
        quantization_config = FineGrainedFP8Config(weight_block_size=block, scale_fmt=scale_fmt)

    tensors = Fp8Quantize(Quantizer).convert({"m.weight": weight(*shape)})
    wanted = Fp8Dequantize(Quantizer)._dequantize_one(*tensors.values(), BF16)
    check(saved(tmp_path, tensors, "fp8"), wanted, form)


def test_fp4_experts_of_deepseek_v4(tmp_path):
    scales, data = to_mx(weight(8, 64), torch.float4_e2m1fn_x2, 32)
    tensors = {"m.weight": data.view(torch.int8), "m.scale": scales}
    wanted = Fp8Dequantize(None)._dequantize_one(*tensors.values(), BF16)
    check(saved(tmp_path, tensors, "fp8"), wanted, "mxfp4")


def test_both_namings_of_gpt_oss(tmp_path):
    scales, data = to_mx(weight(3, 40, 96), torch.float4_e2m1fn_x2, 32)
    blocks, scales = data.view(torch.uint8).unflatten(-1, (-1, 16)), scales.view(torch.uint8)
    tensors = {"a_blocks": blocks, "a_scales": scales}
    tensors |= {"b.blocks": blocks.clone(), "b.scales": scales.clone()}
    folder = saved(tmp_path, tensors, "mxfp4")

    wanted = convert_moe_packed_tensors(blocks, scales)
    torch.testing.assert_close(dequantized(folder), {"a": wanted, "b": wanted.mT}, rtol=0, atol=0)
    loaded = sw.load_safetensors(folder, quantized=True)
    assert loaded.keys() == {"a_blocks", "b"}
    for mx in loaded.values():
        assert torch.equal(torch.from_dlpack(mx.dequantize(sw.bfloat16)), wanted.mT)


@pytest.mark.parametrize("form", ["nvfp4", "fp8", "fp8_row"])
@pytest.mark.parametrize(("dtype", "unit"), [(BF16, 1), (BF16, 1e-25), (torch.float32, 1e30)])
def test_the_report_gives_the_true_error(tmp_path, form, dtype, unit):
    values = weight(301, 400).to(dtype) * unit
    save_file({"m.weight": values}, tmp_path / "in")
    done = run("quantize", tmp_path / "in", "-o", tmp_path / "q", "--format", form, "--json")
    (row,) = json.loads(done.stdout)["tensors"]
    mx = sw.load_safetensors(tmp_path / "q", quantized=True)["m.weight"]
    error = torch.from_dlpack(mx.dequantize()).double() - values.double()
    relative = (error.norm() / values.double().norm()).item()
    assert row["relative_error"] == pytest.approx(relative, rel=1e-4)
    assert row["max_error"] == pytest.approx(error.abs().max().item(), rel=1e-5, abs=0)


def test_a_saved_tensor_comes_back_and_others_read_its_parts(tmp_path):
    values = weight(40, 96)
    rowwise = sw.quantize_mx(values, format="nvfp4_divided")
    swizzled = sw.quantize_mx(values, direction="columnwise", scale_layout="swizzled")
    sw.save_safetensors({"weight": rowwise, "t": swizzled, "bias": values[0]}, tmp_path / "f")

    loaded = sw.load_safetensors(tmp_path / "f")
    assert loaded.keys() == {"weight", "t", "bias"}
    assert (loaded["t"].direction, loaded["t"].scale_layout) == ("columnwise", "swizzled")
    assert loaded["t"].dequantize().tolist() == swizzled.dequantize().tolist()
    parts = load_file(tmp_path / "f")
    assert sw.load_safetensors(tmp_path / "f", quantized=False).keys() == parts.keys()
    compressor = BaseCompressor.get_value_from_registry("nvfp4-pack-quantized")
    theirs = compressor.decompress(parts, preset_name_to_scheme("NVFP4A16", []))["weight"]
    assert torch.equal(torch.from_dlpack(loaded["weight"].dequantize(sw.bfloat16)), theirs)


def test_a_mapped_weight_notices_that_its_file_was_cut(tmp_path):
    sw.save_safetensors({"w": sw.quantize_mx(weight(400, 96), format="nvfp4")}, tmp_path / "f")
    mx = sw.load_safetensors(tmp_path / "f", mmap=True)["w"]
    with (tmp_path / "f").open("r+b") as file:
        file.truncate(100)
    with pytest.raises((OSError, RuntimeError), match="cut short"):
        mx.dequantize()
