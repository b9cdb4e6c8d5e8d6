"""What pip installed stands alone."""

import doctest
import importlib.metadata
import inspect
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

import stridewise as sw

PACKAGE = Path(sw.__file__).parent
SYSTEM_LIBRARY = re.compile(r"(ld-linux|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+)\.so)")


def test_it_needs_no_other_package(run_python):
    assert importlib.metadata.requires("stridewise") is None
    script = "import sys, stridewise; print({'torch', 'numpy'} & set(sys.modules))"
    assert run_python(script) == "set()"


def test_every_library_is_the_systems_or_bundled_under_a_unique_name():
    programs = [*PACKAGE.glob("*.so"), *PACKAGE.parent.glob("stridewise.scripts/*")]
    assert len(programs) == 3
    for program in programs:
        listing = subprocess.check_output(["ldd", program], text=True, env={"PATH": os.defpath})
        libraries = dict(re.findall(r"(\S+) => (\S+)", listing))
        has_abseil = any(name.startswith("libabsl_status-") for name in libraries)
        assert has_abseil == (program.name != "_executor.so")
        for name, path in libraries.items():
            if SYSTEM_LIBRARY.match(name):
                assert path.startswith(("/lib", "/usr/lib")), name
            else:
                assert Path(path).resolve().parent == PACKAGE.resolve().with_suffix(".libs"), name
                assert re.search(r"-[0-9a-f]{8}\.so", name)


def test_the_command_is_installed():
    command = Path(sysconfig.get_path("scripts"), "stridewise")
    assert "quantize" in subprocess.check_output([command, "--help"], text=True)
    version = subprocess.check_output([command, "--version"], text=True)
    assert version == f"stridewise {importlib.metadata.version('stridewise')}\n"


def test_the_notice_covers_every_bundled_library():
    parts = re.split(r"\n==== (\S+): .* ====\n", (PACKAGE / "NOTICE").read_text("utf-8"))
    texts = dict(zip(parts[1::2], parts[2::2], strict=True))
    bundled = (
        "cuda-cudart cutlass dlpack libabseil libhwy lz4-c nanobind nlohmann_json robin-map zstd"
    )
    assert set(texts) == set(bundled.split())
    assert "Redistribution and use" in texts["nanobind"]
    assert "Permission is hereby granted" in texts["robin-map"]
    for library in PACKAGE.with_suffix(".libs").iterdir():
        assert library.name.startswith(("libabsl_", "libcudart", "libhwy"))


def test_public_names_are_typed_and_documented():
    assert (PACKAGE / "py.typed").exists()
    stub = (PACKAGE / "_core.pyi").read_text()
    for owner in sw, sw.Tensor, sw.Storage, sw.MxTensor, sw.GroupedTensor, sw.GroupLayout:
        for name, member in vars(owner).items():
            if name.startswith("_") or isinstance(member, sw.dtype):
                continue
            if inspect.isclass(member) or inspect.ismodule(member) or inspect.isfunction(member):
                assert member.__doc__, name
                continue
            definition = rf"def {name}\((?:(?!\n\s*(?:def|class|@)).)*?\"\"\""
            assert re.search(definition, stub, re.DOTALL), name


@pytest.mark.parametrize("module", [sw, sw.autograd, sw.cost])
def test_the_example_in_the_docstring(module):
    result = doctest.testmod(module)
    assert result.attempted > 0
    assert result.failed == 0
