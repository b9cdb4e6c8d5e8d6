"""The storage-only types against PyTorch, NumPy, ml_dtypes and the safetensors library."""

import json
import struct
import subprocess

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import stridewise as sw

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf support")

UNSIGNED = ["uint16", "uint32", "uint64"]
FNUZ = ["float8_e4m3fnuz", "float8_e5m2fnuz"]
IN_THE_FORMAT = [*UNSIGNED, *FNUZ, "complex64", "float4_e2m1fn_x2"]
IN_PYTORCH = [*IN_THE_FORMAT, "complex32", "complex128"]
FLOAT8 = [*FNUZ, "float8_e4m3b11fnuz", "float8_e4m3", "float8_e3m4"]


def noise(name, rows=37, cols=70):
    dtype = getattr(torch, name)
    generator = torch.Generator().manual_seed(0)
    shape = (rows, cols * dtype.itemsize)
    return torch.randint(256, shape, dtype=torch.uint8, generator=generator).view(dtype)


def bytes_of(tensor):
    """With one more dimension, for the bytes of each element."""
    return torch.from_dlpack(tensor)[..., None].view(torch.uint8)


@pytest.mark.parametrize("name", IN_PYTORCH)
def test_views_and_copies_are_pytorchs(name):
    theirs = noise(name)
    ours = sw.from_dlpack(theirs)
    assert ours.dtype is getattr(sw, name) is sw.empty(1, dtype=theirs.dtype).dtype
    back = torch.from_dlpack(ours)
    assert (back.dtype, back.data_ptr()) == (theirs.dtype, theirs.data_ptr())
    bits = bytes_of(theirs)
    assert torch.equal(bytes_of(ours.transpose(0, 1).contiguous()), bits.transpose(0, 1))
    assert torch.equal(bytes_of(ours[::2, ::-1].clone()), bits[::2].flip(1))
    assert torch.equal(bytes_of(sw.cat([ours, theirs], 1)), torch.cat([bits, bits], 1))
    with pytest.raises(ValueError, match=f"{name} is a storage-only type"):
        ours + 1


@pytest.mark.parametrize("name", sorted(set(IN_PYTORCH) - {"float4_e2m1fn_x2"}))
def test_lists_and_fills_are_pytorchs(name):
    theirs = noise(name, 4, 64)
    ours = sw.from_dlpack(theirs)
    assert repr(ours.tolist()) == repr(theirs.tolist())
    ours[0] = ours[1, 0]
    assert torch.equal(bytes_of(theirs)[0], bytes_of(theirs)[1, :1].expand(64, -1))
    assert torch.equal(bytes_of(ours.clone().fill_(3)), bytes_of(theirs.clone().fill_(3)))


def test_packed_fp4_lists_the_values_of_ml_dtypes():
    codes = np.arange(256, dtype=np.uint8)
    low, high = (part.view(ml_dtypes.float4_e2m1fn).tolist() for part in (codes & 15, codes >> 4))
    ours = sw.from_dlpack(codes).view(sw.float4_e2m1fn_x2)
    assert ours.tolist() == list(zip(low, high, strict=True))
    with pytest.raises(ValueError, match="two numbers"):
        bool(ours[0])


@pytest.mark.parametrize("name", FLOAT8)
def test_eight_bit_floats_convert_as_in_ml_dtypes(name):
    codes = np.arange(256, dtype=np.uint8)
    theirs = getattr(ml_dtypes, name)
    decoded = sw.from_dlpack(codes).view(theirs).to(sw.float32)
    np.testing.assert_array_equal(np.asarray(decoded), codes.view(theirs).astype(np.float32))
    # Every bfloat16, which has all the ties, and its two neighbours.
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    values = np.concatenate([upper, upper + 1, upper - 1]).view(np.float32)
    encoded = np.asarray(sw.from_dlpack(values).to(theirs).view(sw.uint8))
    with np.errstate(invalid="ignore", over="ignore"):
        np.testing.assert_array_equal(encoded, values.astype(theirs).view(np.uint8))
    if name in FNUZ:
        expected = torch.from_numpy(values).to(getattr(torch, name)).view(torch.uint8)
        np.testing.assert_array_equal(encoded, expected.numpy())


@pytest.mark.parametrize("name", UNSIGNED)
def test_unsigned_integers_convert_as_in_pytorch(name):
    theirs = noise(name)
    for other in [*UNSIGNED, "bool", "int8", "int64", "bfloat16", "float32", "float64"]:
        dtype = getattr(torch, other)
        assert torch.equal(bytes_of(sw.from_dlpack(theirs).to(dtype)), bytes_of(theirs.to(dtype)))
    for source in noise("int32"), theirs.double() * 0.99, theirs.float() * 0.99:
        ours = sw.from_dlpack(source).to(theirs.dtype)
        assert torch.equal(bytes_of(ours), bytes_of(source.to(theirs.dtype)))


def test_a_lazy_conjugate_is_refused():
    z = torch.tensor([1 + 2j]).conj()
    for source in z, torch.to_dlpack(z):
        with pytest.raises(ValueError, match="resolve_conj"):
            sw.from_dlpack(source)
    assert sw.from_dlpack(z.resolve_conj()).tolist() == [1 - 2j]


@pytest.mark.parametrize("mmap", [False, True])
def test_files_cross_both_ways(tmp_path, mmap):
    tensors = {name: noise(name, 3, 5) for name in IN_THE_FORMAT}
    save_file(tensors, tmp_path / "theirs")
    ours = sw.load_safetensors(tmp_path / "theirs", mmap=mmap)
    sw.save_safetensors(ours, tmp_path / "ours")
    for name, again in load_file(tmp_path / "ours").items():
        assert (ours[name].dtype, ours[name].shape) == (getattr(sw, name), (3, 5))
        assert again.dtype == tensors[name].dtype
        assert torch.equal(bytes_of(again), bytes_of(tensors.pop(name)))
    assert not tensors


def test_a_type_that_the_format_lacks_leaves_a_file_that_others_read(tmp_path):
    z = torch.tensor([1 + 2j, 3 - 4j], dtype=torch.complex128)
    narrow = sw.zeros(3, dtype=sw.float8_e3m4).fill_(1)
    sw.save_safetensors({"z": z, "narrow": narrow}, tmp_path / "out")
    theirs = load_file(tmp_path / "out")
    assert torch.equal(torch.view_as_complex(theirs["z"]), z)
    assert theirs["narrow"].numpy().view(ml_dtypes.float8_e3m4).tolist() == [1, 1, 1]
    ours = sw.load_safetensors(tmp_path / "out")
    assert (ours["z"].tolist(), ours["narrow"].dtype) == (z.tolist(), sw.float8_e3m4)


def header_of(path):
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    header.pop("__metadata__", None)
    return {
        name: (entry["dtype"], entry["shape"], data[8 + length :][slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


@pytest.mark.parametrize(
    ("dtype", "shape"), [("F6_E2M3", [4]), ("F4", [2, 3]), ("F4", [5]), ("Q3_\x1bK", [7, 32])]
)
def test_one_odd_tensor_fails_no_file(tmp_path, dtype, shape):
    header = {
        "odd.weight": {"dtype": dtype, "shape": shape, "data_offsets": [0, 3]},
        "up.weight": {"dtype": "F32", "shape": [32, 32], "data_offsets": [3, 4099]},
    }
    text = json.dumps(header).encode()
    payload = b"abc" + np.ones(1024, np.float32).tobytes()
    (tmp_path / "in").write_bytes(struct.pack("<Q", len(text)) + text + payload)
    for mmap in False, True:
        with pytest.warns(RuntimeWarning, match='"odd.weight" is .* comes as its bytes'):
            tensors = sw.load_safetensors(tmp_path / "in", mmap=mmap)
        assert bytes(tensors["odd.weight"].tolist()) == b"abc"
        assert tensors["up.weight"].sum().item() == 1024

    for arguments in "inspect in", "quantize in -o q", "dequantize q -o back":
        done = subprocess.run(["stridewise", *arguments.split()], cwd=tmp_path, capture_output=True)
        assert (done.returncode, b"\x1b" in done.stdout + done.stderr) == (0, False), done.stderr
    assert header_of(tmp_path / "q")["up.weight"][0] == "F8_E4M3"
    assert header_of(tmp_path / "back") == header_of(tmp_path / "in")
