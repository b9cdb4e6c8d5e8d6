"""Changes one operator of the library at a time, and says whether a property notices.

    python3 tools/mutations/mutants.py --count=200 --seed=1

Edit and build nothing in the checkout meanwhile. docs/evidence.md explains the verdicts.
"""

import argparse
import functools
import os
import random
import re
import resource
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from reach import Reach, corpus_of, name_of
from rebuild import ROOT, Commands, DoesNotCompile, EditedBuild, bazel

# How many of the properties that reach a mutant search for it with each engine.
RAPIDCHECK_PROPERTIES = 4
LIBFUZZER_PROPERTIES = 2
LIBFUZZER_SECONDS = 3
# These are quick and span many folders, so they never come first, and search besides.
BROAD_PROPERTIES = [
    "refusals_are_exact",
    "records_know_their_memory",
    "files_take_what_fits",
    "text_reads_as_written",
]

MOST_BYTES = 3 << 30

PROPERTY_TESTS = "attr(args, '--runs=', kind(cc_test, //proptest/properties:all + //tools/cli/...))"

# The sources that a property can reach. A change to another header would rebuild most of the tree.
SOURCES = re.compile(r"(core|cuda/(kernels|runtime))/.*(\.cc|\.cu|\.cuh|-inl\.h)")
LEFT_OUT = re.compile(r"_test\.cc|core/(testing|distributed)/|measure_device")

# clang-format puts spaces around a binary operator, and none around a pointer's star or a bracket.
SWAPS = {
    " + ": " - ",
    " - ": " + ",
    " * ": " + ",
    " / ": " * ",
    " % ": " / ",
    " += ": " -= ",
    " < ": " <= ",
    " <= ": " < ",
    " > ": " >= ",
    " >= ": " > ",
    " == ": " != ",
    " != ": " == ",
    " && ": " || ",
    " || ": " && ",
    " & ": " | ",
    " | ": " & ",
    " << ": " >> ",
    " >> ": " << ",
    "std::min": "std::max",
    "std::max": "std::min",
    "hn::Add(": "hn::Sub(",
    "hn::Sub(": "hn::Add(",
    "hn::Mul(": "hn::Add(",
    "hn::And(": "hn::Or(",
    "hn::Or(": "hn::And(",
    "hn::Min(": "hn::Max(",
    "hn::Max(": "hn::Min(",
}

# What is not code comes first, so that an operator inside it is passed over.
TOKEN = re.compile(
    r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|(?m:^\s*#.*)|static_assert[^;]*|"""
    + "|".join(map(re.escape, SWAPS))
)


class Mutant(NamedTuple):
    path: str
    position: int
    operator: str

    def applied(self, text: str) -> str:
        end = self.position + len(self.operator)
        return text[: self.position] + SWAPS[self.operator] + text[end:]

    def line(self, text: str) -> int:
        return text.count("\n", 0, self.position) + 1

    def describe(self, text: str) -> str:
        number = self.line(text)
        changed = text[: self.position] + "«" + self.applied(text)[self.position :]
        line = changed.split("\n")[number - 1].strip()
        return f"{self.path}:{number}: was `{self.operator.strip()}`: {line}"


def mutants_of(path: str, text: str) -> Iterator[Mutant]:
    return (Mutant(path, m.start(), m[0]) for m in TOKEN.finditer(text) if m[0] in SWAPS)


def shuffled_mutants(prefix: str, seed: int) -> list[Mutant]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    paths = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    mutants = [
        mutant
        for path in sorted(paths)
        if path.startswith(prefix) and SOURCES.fullmatch(path) and not LEFT_OUT.search(path)
        if (ROOT / path).is_file()
        for mutant in mutants_of(path, (ROOT / path).read_text())
    ]
    random.Random(seed).shuffle(mutants)
    return mutants


def fails(program: Path, *arguments: str, seconds: int, on_executor: bool = False) -> bool:
    """Whether it fails, takes more processor time than that, is stuck, or eats the memory."""
    with (
        tempfile.TemporaryDirectory(prefix="stridewise-run-") as folder,
        subprocess.Popen(
            [program, *arguments],
            cwd=folder,
            env=os.environ
            | {"TMPDIR": folder, "ASAN_OPTIONS": "symbolize=0"}
            | {"STRIDEWISE_ON_EXECUTOR": str(int(on_executor))},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process,
    ):
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (seconds, seconds))
        deadline = time.monotonic() + 30 * seconds
        while process.poll() is None:
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            if pages * resource.getpagesize() > MOST_BYTES or time.monotonic() > deadline:
                process.kill()
            time.sleep(0.02)
        return process.returncode != 0


class Judge:
    """Builds the properties of the library, which must pass, and finds out what each reaches."""

    def __init__(self, pool: Executor) -> None:
        rules = ElementTree.fromstring(bazel("query", "--output=xml", PROPERTY_TESTS))
        runs = {
            rule.attrib["name"].removesuffix("_test"): flag.attrib["value"]
            for rule in rules
            for flag in rule.findall("list[@name='args']/string")
        }
        self._runs = {
            label: flag
            for label, flag in runs.items()
            # The layout checker's test reads no corpus, and takes longer than all that it repeats.
            if corpus_of(label).exists() and not label.endswith(":kernels_take_any_layout")
        }
        bazel("test", *(label + kind for label in self._runs for kind in ["_test", "_corpus_test"]))
        self._reach = Reach([*self._runs], pool)
        programs = [label + kind for label in self._runs for kind in ["_test", "_fuzzer"]]
        self._commands = Commands(programs)

    def verdict(self, mutant: Mutant) -> str | None:
        """The cheapest check that fails, and its property. None if it does not compile."""
        text = (ROOT / mutant.path).read_text()
        labels = self._reach.likeliest_first(mutant.path, mutant.line(text))
        searchers = labels[:RAPIDCHECK_PROPERTIES]
        searchers += [x for x in labels[RAPIDCHECK_PROPERTIES:] if name_of(x) in BROAD_PROPERTIES]
        with tempfile.TemporaryDirectory(prefix="stridewise-mutant-") as scratch:
            build = EditedBuild(self._commands, {mutant.path: mutant.applied(text)}, Path(scratch))
            try:
                for check, fails_under, chosen in [
                    ("corpus", self._corpus_fails, labels),
                    ("RapidCheck", self._rapidcheck_fails, searchers),
                    ("libFuzzer", self._libfuzzer_fails, labels[:LIBFUZZER_PROPERTIES]),
                ]:
                    for label in chosen:
                        if fails_under(build, label):
                            return f"{check} {name_of(label)}"
            except DoesNotCompile:
                return None
        reached = self._reach.runs(mutant.path, mutant.line(text))
        return "SURVIVED" if reached else "SURVIVED unreached"

    def _corpus_fails(self, build: EditedBuild, label: str) -> bool:
        test = build.program(f"{name_of(label)}_test", ["-O1"])
        return fails(test, f"--corpus={corpus_of(label)}", seconds=10)

    def _rapidcheck_fails(self, build: EditedBuild, label: str) -> bool:
        test = build.program(f"{name_of(label)}_test", ["-O1"])
        return fails(test, self._runs[label], seconds=40)

    def _libfuzzer_fails(self, build: EditedBuild, label: str) -> bool:
        fuzzer = build.program(f"{name_of(label)}_engine")
        seeds, finding = fuzzer.with_suffix(".seeds"), fuzzer.with_suffix(".finding")
        seeds.mkdir()
        tapes = re.findall(r"^[0-9a-f]+", corpus_of(label).read_text(), re.MULTILINE)
        for number, tape in enumerate(tapes):
            (seeds / str(number)).write_bytes(bytes.fromhex(tape))
        flags = ["-seed=1", f"-exact_artifact_path={finding}", str(seeds)]
        # A property draws the CUDA kernels only once in 32 times, unless it is told otherwise.
        run = functools.partial(fails, on_executor=build.edits("cuda/"))
        run(fuzzer, *flags, seconds=LIBFUZZER_SECONDS)
        if not finding.exists():
            return False
        if run(self._commands.program(fuzzer.name), str(finding), seconds=10):
            raise SystemExit(f"{label} fails without a mutant: {finding.read_bytes().hex()}")
        return run(fuzzer, str(finding), seconds=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=200, help="how many mutants that compile")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="mutants at a time")
    parser.add_argument("prefix", nargs="?", default="", help="only sources whose paths start so")
    arguments = parser.parse_args()
    mutants = shuffled_mutants(arguments.prefix, arguments.seed)
    if not mutants:
        parser.error(f"no source that can be changed starts with {arguments.prefix!r}")

    verdicts: Counter[str] = Counter()
    pool = ThreadPoolExecutor(arguments.jobs)
    judge = Judge(pool)
    try:
        for mutant, verdict in zip(mutants, pool.map(judge.verdict, mutants), strict=True):
            if verdict is not None:
                verdicts[verdict.split()[0]] += 1
                line = mutant.describe((ROOT / mutant.path).read_text())
                print(f"{verdict:44}{line}", flush=True)
            if verdicts.total() >= arguments.count:
                break
    finally:
        pool.shutdown(cancel_futures=True)
    counts = ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.most_common())
    print(f"Of {verdicts.total()} mutants, drawn from {len(mutants)}: {counts}.")


if __name__ == "__main__":
    main()
