"""The command under a limit on memory, and on unusual JSON that Python's own module reads."""

import json
import os
import subprocess
from importlib.metadata import files

import numpy as np
import pytest
from safetensors.numpy import save_file


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    weights = {f"{i}.weight": np.ones((1, 32), np.float32) for i in range(10_000)}
    save_file(weights, folder / "model.safetensors")
    return folder


def program():
    """The binary itself. The wheel puts a Python script in front of it, which needs more memory."""
    (file,) = [file for file in files("stridewise") if file.match("*.scripts/stridewise")]
    return file.locate()


def quantize(model, kibibytes="unlimited"):
    words = [program(), "quantize", model, "-o", model.parent / "out", "--threads=4"]
    limited = ["sh", "-c", f'ulimit -d {kibibytes} && exec "$@"', "sh", *words]
    return subprocess.run(limited, capture_output=True, text=True)


def test_lack_of_memory_is_an_error_that_leaves_nothing_behind(model):
    for kibibytes in range(2048, 1 << 17, 512):
        result = quantize(model, kibibytes)
        if (model.parent / "out").exists():
            break
        assert result.returncode == 1, result.stderr
        assert "memory" in result.stderr
        assert os.listdir(model.parent) == ["model"]
    assert kibibytes > 2048
    assert sorted(os.listdir(model.parent)) == ["model", "out"]


def test_any_valid_json_is_read(model):
    members = {
        "long": json.dumps(list(range(70_000)), indent=2),
        "deep": "[" * 200 + "]" * 200,
        "huge": "1e999",
        "half": json.dumps("\ud83d"),
        "weight_map": '{"0.weight": "part.safetensors"}',
    }
    text = "{" + ",".join(f'"{key}": {value}' for key, value in members.items()) + "}"
    (model / "model.safetensors").rename(model / "part.safetensors")
    (model / "model.safetensors.index.json").write_text(text)
    (model / "config.json").write_text(text)
    result = quantize(model)
    assert result.returncode == 0, result.stderr
    written = json.loads((model.parent / "out/config.json").read_text())
    assert written.items() >= json.loads(text).items()
