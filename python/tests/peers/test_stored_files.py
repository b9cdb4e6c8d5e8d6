"""What an earlier release wrote opens whole. python/tests/stored/README.md lists the files."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import stridewise as sw
from stridewise.cost import DeviceProfile

STORED = Path(__file__).parents[1] / "stored" / "format_1"
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def load_folder(folder):
    return {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}


def decoded(tensors):
    """The checkpoint's values, by the definition of the two formats."""
    values = dict(tensors)
    for name in [name.removesuffix("_scale") for name in tensors if name.endswith("_scale")]:
        if (pairs := values.pop(name + "_packed", None)) is not None:
            values[name] = E2M1[torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2).long()]
        scales = 2.0 ** (values.pop(name + "_scale").float() - 127)
        values[name] = (values[name].float() * scales.repeat_interleave(32, -1)).bfloat16()
    return values


@pytest.mark.parametrize("name", ["mxfp8", "mxfp4"])
def test_a_quantized_folder_is_dequantized_whole(tmp_path, name):
    out = tmp_path / "out"
    subprocess.run(["stridewise", "dequantize", STORED / name, "-o", out], check=True)

    wanted = decoded(load_folder(STORED / name))
    assert len(wanted) == 12
    torch.testing.assert_close(load_folder(out), wanted, rtol=0, atol=0)
    index = json.loads((out / "model.safetensors.index.json").read_text())
    assert index["weight_map"].keys() == wanted.keys()
    config = json.loads((STORED / name / "config.json").read_text())
    del config["quantization_config"]
    assert json.loads((out / "config.json").read_text()) == config
    other = "generation_config.json"
    assert (out / other).read_bytes() == (STORED / name / other).read_bytes()


@pytest.mark.parametrize("name", ["mxfp8", "mxfp4"])
def test_the_shards_of_a_quantized_folder_load(name):
    shards = sorted((STORED / name).glob("*.safetensors"))
    assert len(shards) == 2
    for shard in shards:
        ours = {k: torch.from_dlpack(v) for k, v in sw.load_safetensors(shard).items()}
        torch.testing.assert_close(ours, load_file(shard), rtol=0, atol=0)


TABLE_VALUES = json.loads((STORED / "embeddings" / "values.json").read_text())


@pytest.mark.parametrize("name", TABLE_VALUES)
def test_an_embedding_state_dict_loads(name):
    options = {"fp8_exponent_bits": 5, "fp8_exponent_bias": 15} if name == "fp8_e5" else {}
    tables = sw.EmbeddingTables.zeros(
        [(3, 8), (2, 4)], bits=name.split("_")[0], names=["users", "items"], **options
    )
    if name == "int8_pruned":
        tables = tables.with_index_remapping([np.zeros(4, np.int32), np.zeros(3, np.int32)])
    mode = int(name[-1]) if "_mode_" in name else None

    stored = sw.load_safetensors(STORED / "embeddings" / f"{name}.safetensors")
    tables.load_state_dict(stored, mode)

    users, items = TABLE_VALUES[name]
    assert [tables.dequantize(i).tolist() for i in range(2)] == [users, items]
    if name == "int8_pruned":
        pooled = tables.lookup(np.array([0, 2]), np.array([0, 1, 2]))
        assert pooled.tolist() == [users[2] + items[0]]


def test_a_device_profile_keeps_every_figure():
    stored = json.loads((STORED / "h100.json").read_text())
    loaded = json.loads(DeviceProfile.load(STORED / "h100.json").to_json())
    assert {key: loaded[key] for key in stored} == stored
