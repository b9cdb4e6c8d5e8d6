"""Rebuilds a program with some sources edited, by running Bazel's own commands without Bazel.

That costs one compilation for each source that sees an edit, and one link. The edits lie in a
scratch folder that comes first on the include path, so the checkout never changes.
"""

import functools
import json
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[2]

INCLUDE = re.compile(r'^#include "stridewise/(.*?)"', re.MULTILINE)

# Bazel has checked the layering and the warnings, and its module maps work only in its sandbox.
QUICKER = ["-w"]
if "avx512f" not in Path("/proc/cpuinfo").read_text():
    QUICKER.append("-DHWY_BROKEN_TARGETS=0x1FF")  # All above AVX2, which could not run.


def bazel(*words: str) -> str:
    """Its standard output. Ends the program if it fails."""
    done = subprocess.run(
        ["./bazelw", *words],
        cwd=ROOT,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise SystemExit(f"bazel {words[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@functools.cache
def read_by(path: str) -> frozenset[str]:
    """A source and every header of ours that it includes."""
    file = ROOT / path
    headers = INCLUDE.findall(file.read_text()) if file.exists() else []
    return frozenset([path]).union(*map(read_by, headers))


class DoesNotCompile(Exception):
    pass


class Commands:
    """Builds the labels with Bazel, and keeps how. Nothing else may then build in the checkout."""

    def __init__(self, labels: Sequence[str]) -> None:
        bazel("build", "--remote_download_outputs=all", *labels)
        self.folder = Path(bazel("info", "execution_root").strip())
        self.compiles: dict[str, list[str]] = {}  # By the path of the object.
        self.links: dict[str, list[str]] = {}  # By the name of the program.
        query = f'mnemonic("CppCompile|CudaCompile|CppLink", deps({" + ".join(labels)}))'
        graph = bazel("aquery", "--output=jsonproto", "--include_artifacts=false", query)
        for action in json.loads(graph)["actions"]:
            words = action["arguments"]
            if action["mnemonic"] == "CppLink":
                self.links[Path(words[words.index("-o") + 1]).name] = words
            else:
                output = next(w for w in words if w.endswith(".o") and not w.startswith("-"))
                self.compiles[output] = words

    def program(self, name: str) -> Path:
        """The cc_binary or cc_test of that name, as Bazel built it."""
        return self.folder / self.links[name][self.links[name].index("-o") + 1]


class EditedBuild:
    """A build in `scratch`, in which some files have other texts."""

    def __init__(self, commands: Commands, texts: Mapping[str, str], scratch: Path) -> None:
        self._commands = commands
        self._edited = frozenset(texts)
        self._scratch = scratch
        for path, text in texts.items():
            file = scratch / "stridewise" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)

    def edits(self, folder: str) -> bool:
        return any(path.startswith(folder) for path in self._edited)

    def program(self, name: str, flags: Sequence[str] = ()) -> Path:
        """Links the cc_binary or cc_test of that name. `flags` are for the C++ that is compiled."""
        program = self._scratch / name
        if not program.exists():
            words = [
                self._object(w, flags) if w in self._commands.compiles else w
                for w in self._commands.links[name]
            ]
            words[words.index("-o") + 1] = str(program)
            self._run([*words, "-Wl,--strip-debug,--threads=1"])
        return program

    def _object(self, original: str, flags: Sequence[str]) -> str:
        words = self._commands.compiles[original]
        cuda = words[-1].endswith(".cu")
        named = words[-1] if cuda else words[words.index("-c") + 1]
        source = named.removeprefix("/proc/self/cwd/")
        if not self._edited & read_by(source):
            return original
        output = self._scratch / original
        if output.exists():
            return str(output)
        output.parent.mkdir(parents=True, exist_ok=True)
        # The compiler's other outputs lie beside the object.
        stem = original.removesuffix("pic.o")
        words = [str(self._scratch / w) if w.startswith(stem) else w for w in words]
        if source in self._edited:
            words[words.index(named)] = str(self._scratch / "stridewise" / source)
        words.insert(
            next(i for i, w in enumerate(words) if w.startswith("-I")), f"-I{self._scratch}"
        )
        if not cuda:
            words = [w for w in words if not w.startswith("-fmodule")] + QUICKER + [*flags]
        self._run(words)
        return str(output)

    def _run(self, words: Sequence[str]) -> None:
        done = subprocess.run(words, cwd=self._commands.folder, capture_output=True, check=False)
        if done.returncode != 0:
            raise DoesNotCompile(done.stderr.decode(errors="replace"))
