#!/usr/bin/env python3
"""Writes compile_commands.json, from which clangd learns how each source is compiled.

    tools/compile_commands.py [BAZEL_FLAG...]

It compiles nothing. Run it again after adding a source or a dependency.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# These name files that only a build makes. The first group takes the next argument too.
DROPPED_WITH_VALUE = ("-MF", "-include-pch", "-o")
DROPPED = ("-MD", "-fmodule", "-frandom-seed", "-Werror")


def bazel(*arguments: str) -> str:
    command = [str(ROOT / "bazelw"), *arguments, "--noshow_progress", *sys.argv[1:]]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def for_clangd(arguments: list[str], output_base: Path) -> Iterator[str]:
    """One of Bazel's commands, made to work from the checkout's root with nothing built."""
    rest = iter([*arguments, "-D__CLANGD__"])  # Highway then reads each source once.
    for argument in rest:
        if argument in DROPPED_WITH_VALUE:
            next(rest)
        elif argument.startswith("external/"):
            yield str(output_base / argument)
        elif not argument.startswith(DROPPED) and "/_virtual_includes/" not in argument:
            yield argument


def main() -> None:
    output_base = Path(bazel("info", "output_base").strip())
    # With this link "stridewise/core/..." leads to the checkout itself, and not to Bazel's copies.
    link = output_base / "clangd" / "stridewise"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(ROOT)

    # The Python bindings can be analysed only if a flag names an interpreter that has nanobind.
    with_python = any("STRIDEWISE_PYTHON=" in flag for flag in sys.argv[1:])
    targets = "//..." if with_python else "//... - //python/bindings/..."
    query = f"mnemonic(CppCompile, {targets})"
    actions = json.loads(bazel("aquery", query, "--output=jsonproto"))["actions"]

    # The fuzzers compile each source again with more flags, so the plain command is the shortest.
    commands: dict[str, list[str]] = {}
    for arguments in sorted((action["arguments"] for action in actions), key=len):
        source = arguments[arguments.index("-c") + 1]
        commands.setdefault(source, [*for_clangd(arguments, output_base), f"-I{link.parent}"])
    entries = [
        {"directory": str(ROOT), "file": source, "arguments": arguments}
        for source, arguments in sorted(commands.items())
    ]
    (ROOT / "compile_commands.json").write_text(json.dumps(entries, indent=1))
    print(f"Wrote compile_commands.json with {len(entries)} sources.")


if __name__ == "__main__":
    main()
