"""What the `stridewise` command writes, as safetensors, torchao and compressed-tensors see it."""

import json
import subprocess

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_mx
from transformers import AutoModelForCausalLM, CompressedTensorsConfig, LlamaConfig

PROMPT = torch.arange(8)[None]


def stridewise(*words):
    """Runs the command and returns its report."""
    result = subprocess.run(["stridewise", *words, "--json"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def as_bytes(tensor):
    return tensor.reshape(-1).view(torch.uint8)


def load_folder(folder):
    return {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}


def decode(tensors, name):
    """The definition of MXFP8, in float64."""
    scales = 2.0 ** (tensors[name + "_scale"].double() - 127)
    return tensors[name].double() * scales.repeat_interleave(32, dim=-1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_file_has_torchaos_bytes_and_the_reported_error(tmp_path, dtype):
    torch.manual_seed(0)
    weight = (torch.randn(3, 700, 544) * torch.logspace(-4, 2, 700)[:, None]).to(dtype)
    save_file({"größe.weight": weight}, tmp_path / "in")

    (row,) = stridewise("quantize", tmp_path / "in", "-o", tmp_path / "out")["tensors"]

    out = load_file(tmp_path / "out")
    scales, data = to_mx(weight.float(), torch.float8_e4m3fn, 32, ScaleCalculationMode.RCEIL)
    assert torch.equal(as_bytes(out["größe.weight"]), as_bytes(data))
    assert torch.equal(out["größe.weight_scale"], scales.view(torch.uint8))
    error = decode(out, "größe.weight") - weight.double()
    relative = error.norm() / weight.double().norm()
    assert row["relative_error"] == pytest.approx(relative.item(), rel=1e-4)
    assert row["max_error"] == pytest.approx(error.abs().max().item(), rel=1e-5)


def test_every_other_tensor_passes_through(tmp_path):
    torch.manual_seed(0)
    dtypes = [torch.uint16, torch.uint32, torch.uint64, torch.complex64, torch.float64, torch.int8]
    dtypes += [torch.float4_e2m1fn_x2, torch.float8_e5m2, torch.float8_e8m0fnu]
    tensors = {
        f"{d}.weight": torch.randint(256, (3, 64), dtype=torch.uint8).view(d) for d in dtypes
    }
    tensors |= {"scalar\x1b": torch.tensor(True), "empty": torch.zeros(0, 3)}
    metadata = {"note": '重み "\n'}
    save_file(tensors, tmp_path / "in", metadata)

    stridewise("quantize", tmp_path / "in", "-o", tmp_path / "out")

    listing = stridewise("inspect", tmp_path / "out")
    assert {row["name"]: row["bytes"] for row in listing["tensors"]} == {
        name: tensor.nbytes for name, tensor in tensors.items()
    }
    with safe_open(tmp_path / "out", "pt") as out:
        assert out.metadata() == listing["files"][0]["metadata"] == metadata
        for name, tensor in tensors.items():
            copy = out.get_tensor(name)
            assert (copy.dtype, copy.shape) == (tensor.dtype, tensor.shape)
            assert torch.equal(as_bytes(copy), as_bytes(tensor))


@pytest.mark.filterwarnings("ignore:You passed `quantization_config`")
@pytest.mark.parametrize("lazy", [False, True], ids=["plain", "lazy"])
@pytest.mark.parametrize(
    ("tied", "shard_size", "flags", "count"),
    [
        (True, "1GB", [], 12),
        (False, "30KB", ["--exclude", "layers.0.self_attn"], 8),
        (False, "1GB", ["--include", "lm_head", "--include", "embed_tokens"], 14),
    ],
    ids=["tied", "sharded", "everything"],
)
def test_a_folder_loads_through_compressed_tensors(tmp_path, tied, shard_size, flags, count, lazy):
    torch.manual_seed(0)
    # 72 is no multiple of 32, so each down_proj is a Linear that the config must ignore.
    config = LlamaConfig(
        vocab_size=100,
        hidden_size=64,
        intermediate_size=72,
        num_hidden_layers=2,
        num_attention_heads=4,
        tie_word_embeddings=tied,
    )
    source, quantized, restored = tmp_path / "source", tmp_path / "mxfp8", tmp_path / "restored"
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(source, max_shard_size=shard_size)

    stridewise("quantize", source, "-o", quantized, *flags)
    stridewise("dequantize", quantized, "-o", restored)

    lazily = {"quantization_config": CompressedTensorsConfig(dequantize=False)}
    options = lazily if lazy else {}
    theirs = AutoModelForCausalLM.from_pretrained(quantized, **options)
    ours = AutoModelForCausalLM.from_pretrained(restored)
    # The first call is also what decodes lazily.
    assert torch.equal(theirs(PROMPT).logits, ours(PROMPT).logits)

    packed, loaded = load_folder(quantized), theirs.state_dict()
    assert sum(name.endswith("_scale") for name in packed) == count
    for name, weight in load_folder(restored).items():
        wanted = decode(packed, name) if name + "_scale" in packed else model.state_dict()[name]
        assert torch.equal(weight.double(), wanted.double()), name
        assert torch.equal(loaded[name], weight), name
    assert (restored / "config.json").read_bytes() == (source / "config.json").read_bytes()


def test_a_dequantized_folder_keeps_its_transforms_and_loads(tmp_path):
    config = LlamaConfig(
        vocab_size=100,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=4,
    )
    source, quantized, restored = tmp_path / "source", tmp_path / "mxfp8", tmp_path / "restored"
    AutoModelForCausalLM.from_config(config).save_pretrained(source)
    stridewise("quantize", source, "-o", quantized)
    settings = json.loads((quantized / "config.json").read_text())
    transforms = {"config_groups": {"u": {"type": "hadamard", "apply": []}}}
    settings["quantization_config"]["transform_config"] = transforms
    (quantized / "config.json").write_text(json.dumps(settings))

    stridewise("dequantize", quantized, "-o", restored)

    kept = json.loads((restored / "config.json").read_text())["quantization_config"]
    assert (kept["transform_config"], kept["config_groups"]) == (transforms, {})
    loaded = AutoModelForCausalLM.from_pretrained(restored).state_dict()
    torch.testing.assert_close(dict(loaded), load_folder(restored), rtol=0, atol=0)


def test_mxfp4_has_torchaos_bytes_and_the_reported_error(tmp_path):
    torch.manual_seed(0)
    weight = torch.randn(3, 700, 544) * torch.logspace(-4, 2, 700)[:, None]
    save_file({"a.weight": weight}, tmp_path / "in")

    flags = ["--format", "mxfp4", "--rounding", "rceil"]
    report = stridewise("quantize", tmp_path / "in", "-o", tmp_path / "out", *flags)
    stridewise("dequantize", tmp_path / "out", "-o", tmp_path / "back", "--dtype", "float32")

    out = load_file(tmp_path / "out")
    scales, data = to_mx(weight, torch.float4_e2m1fn_x2, 32, ScaleCalculationMode.RCEIL)
    assert torch.equal(out["a.weight_packed"], data.view(torch.uint8))
    assert torch.equal(out["a.weight_scale"], scales.view(torch.uint8))
    error = (load_file(tmp_path / "back")["a.weight"] - weight).double()
    relative = (error.norm() / weight.double().norm()).item()
    assert report["tensors"][0]["relative_error"] == pytest.approx(relative, rel=1e-4)


@pytest.mark.parametrize("form", ["mxfp4", "nvfp4", "fp8", "fp8_row"])
def test_a_folder_in_another_format_loads_through_compressed_tensors(tmp_path, form):
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=100,
        hidden_size=160,
        intermediate_size=264,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    source, quantized, restored = tmp_path / "source", tmp_path / form, tmp_path / "restored"
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(source, max_shard_size="30KB")

    stridewise("quantize", source, "-o", quantized, "--format", form)
    stridewise("dequantize", quantized, "-o", restored)

    scaled = sum(name.endswith(".weight_scale") for name in load_folder(quantized))
    assert scaled == (14 if "fp8" in form else 12)  # Only FP8 has short blocks.
    theirs = AutoModelForCausalLM.from_pretrained(quantized)
    ours = AutoModelForCausalLM.from_pretrained(restored)
    assert torch.equal(theirs(PROMPT).logits, ours(PROMPT).logits)
