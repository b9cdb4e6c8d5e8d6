"""Which properties run a line of the library, by the coverage of their corpora."""

import os
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

from rebuild import ROOT, bazel

# As fuzz/coverage_main.cc has them, so that both share one build.
COVERAGE = [
    "--platform_suffix=coverage",
    "--copt=-O1",
    "--copt=-fprofile-instr-generate",
    "--copt=-fcoverage-mapping",
    "--linkopt=-fprofile-instr-generate",
]


def name_of(label: str) -> str:
    return label.partition(":")[2]


def corpus_of(label: str) -> Path:
    return ROOT / label.removeprefix("//").partition(":")[0] / "corpus" / f"{name_of(label)}.txt"


def lcov_of(program: Path, corpus: Path, scratch: Path) -> str:
    """The lines that a corpus runs, on the host and on the executor."""
    raw, merged, device = scratch / "raw", scratch / "merged", scratch / "device"
    device.write_text("")
    variables = {"LLVM_PROFILE_FILE": str(raw), "STRIDEWISE_CUDA_COVERAGE": str(device)}
    subprocess.run(
        [program, f"--corpus={corpus}"], env=os.environ | variables, capture_output=True, check=True
    )
    bazel("exec", "llvm-profdata", "merge", "-sparse", "-o", str(merged), str(raw))
    export = ["export", "-format=lcov", "-skip-functions", "-skip-branches"]
    host = bazel("exec", "llvm-cov", *export, f"-instr-profile={merged}", str(program))
    return host + device.read_text()


class Reach:
    def __init__(self, properties: Sequence[str], pool: Executor) -> None:
        bazel("build", *COVERAGE, *(f"{label}_fuzzer" for label in properties))
        programs = Path(bazel("info", *COVERAGE, "bazel-bin").strip())
        self._lines: dict[str, dict[str, set[int]]] = defaultdict(dict)  # By path, then property.
        self._folders: dict[str, Counter[str]] = defaultdict(Counter)  # Lines run, by property.

        def replay(label: str) -> str:
            program = programs / f"{label.removeprefix('//').replace(':', '/')}_fuzzer"
            with tempfile.TemporaryDirectory() as scratch:
                return lcov_of(program, corpus_of(label), Path(scratch))

        for label, lcov in zip(properties, pool.map(replay, properties), strict=True):
            for record in lcov.split("end_of_record"):
                lines = {int(n) for n in re.findall(r"^DA:(\d+),[1-9]", record, re.MULTILINE)}
                source = re.search(r"^SF:(?:.*/stridewise/|/proc/self/cwd/)?(.*)", record, re.M)
                if source and lines:
                    self._lines[source[1]].setdefault(label, set()).update(lines)
                    self._folders[label][os.path.dirname(source[1])] += len(lines)

    def runs(self, path: str, line: int) -> bool:
        return any(line in lines for lines in self._lines.get(path, {}).values())

    def likeliest_first(self, path: str, line: int) -> list[str]:
        """Those that run the line, or else its file or its folder. The most specialised lead."""
        folder = os.path.dirname(path)
        in_file = self._lines.get(path, {})
        labels = (
            [label for label, lines in in_file.items() if line in lines]
            or [*in_file]
            or [label for label, folders in self._folders.items() if folders[folder]]
        )

        def weight(label: str) -> float:
            folders = self._folders[label]
            return len(in_file.get(label, "?")) * folders[folder] / folders.total()

        return sorted(labels, key=weight, reverse=True)
