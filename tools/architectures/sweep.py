"""Checks that transformers computes the same from a quantized model as from its dequantized copy.

    python tools/architectures/sweep.py [--baseline PROGRAM] [--format FORMAT]... [--results FILE]
                                        [CLASS...]

For each class it saves a tiny random model in bfloat16 and float32, and runs `stridewise quantize`
in each format, with and without --exclude. Outputs and parameters must be equal to the last bit.
A model that fuses its experts on loading is also saved with them fused.
The exit status is 1 if any case has a verdict in capitals.
"""

import argparse
import contextlib
import io
import itertools
import json
import logging
import os
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from safetensors import safe_open
from tiny_models import outputs_of, tiny_model
from transformers.models.auto import modeling_auto

FORMATS = ("mxfp8", "mxfp4", "nvfp4", "fp8", "fp8_row")
QUANTIZATION_ERROR = 0.3  # Relative to a weight's norm. Four bits give about 0.12.
REBUILT = re.compile(r"experts\.0\.down_proj\.weight$")
DTYPES = ("bfloat16", "float32")
TEXT_TASKS = ("CAUSAL_LM", "MASKED_LM", "SEQ_TO_SEQ_CAUSAL_LM")
OTHER_TASKS = ("IMAGE_TEXT_TO_TEXT", "SPEECH_SEQ_2_SEQ", "CTC", "IMAGE_CLASSIFICATION")


class Verdict(StrEnum):
    RIGHT = "right"
    COPIED = "nothing quantized"
    REFUSED = "refused"
    WARNED = "the loader raises, as the command says"
    NOT_RUN = "not run"  # No tiny model could be built, or saved and loaded unquantized.
    WRONG = "WRONG"
    UNWARNED = "THE LOADER RAISES"
    FALSE_WARNING = "THE WARNING IS UNTRUE"
    REGRESSED = "THE BASELINE DOES BETTER"


@dataclass
class Case:
    model: str
    flags: str
    verdict: Verdict
    detail: str = ""
    baseline: str = ""  # The baseline's verdict, if it was needed or asked for.


def classes_for(tasks: Sequence[str]) -> dict[str, list[str]]:
    """By model type."""
    classes: dict[str, list[str]] = {}
    for task in tasks:
        for model_type, name in getattr(modeling_auto, f"MODEL_{task}MAPPING_NAMES").items():
            classes.setdefault(model_type, []).append(name if isinstance(name, str) else name[0])
    return classes


def text_classes() -> list[str]:
    return sorted(set().union(*classes_for([f"FOR_{task}_" for task in TEXT_TASKS]).values()))


def all_classes() -> list[str]:
    """Each language model, then one class of each other type."""
    text = text_classes()
    others = classes_for([f"FOR_{task}_" for task in OTHER_TASKS + TEXT_TASKS] + [""])
    return text + sorted({names[0] for names in others.values()} - set(text))


def first_line(error: Exception) -> str:
    line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {line[:150]}"


def is_near(got: torch.Tensor, wanted: torch.Tensor, error: float) -> bool:
    distance = (got.double() - wanted.double()).norm()
    return bool(distance <= error * wanted.double().norm())


def agrees(got: dict[str, torch.Tensor], wanted: dict[str, torch.Tensor], name: str) -> bool:
    """Llama 4 holds quantized experts apart, and then adds up their products in another order."""
    if name.startswith("output ") and any(REBUILT.search(key) for key in got.keys() - wanted):
        return is_near(got[name], wanted[name], 4 * torch.finfo(wanted[name].dtype).eps)
    if name not in got and (match := re.fullmatch(r"(.*experts)\.(gate_up|down)_proj", name)):
        parts = [f"{part}_proj" for part in match[2].split("_")]
        return all(
            torch.equal(got.get(f"{match[1]}.{i}.{part}.weight", torch.empty(0)), matrix.T)
            for i, expert in enumerate(wanted[name])
            for part, matrix in zip(parts, expert.chunk(len(parts), -1), strict=True)
        )
    same_type = name in got and got[name].dtype == wanted[name].dtype
    return same_type and torch.equal(got[name], wanted[name])


@dataclass
class Subject:
    """A saved model, and the command that is to quantize it."""

    cls: Any
    inputs: dict[str, Any]
    source: Path
    program: str
    original: dict[str, torch.Tensor] = field(default_factory=dict)  # What `load` gives for it.

    def run(self, command: str, source: Path, *flags: str) -> tuple[Path, Any]:
        """The output, and the report or else the error message."""
        output = Path(tempfile.mkdtemp(dir=self.source.parent))
        words: list[str | Path] = [
            self.program,
            command,
            source,
            "-o",
            output,
            "--json",
            "--threads=1",
            *flags,
        ]
        done = subprocess.run(words, capture_output=True, text=True)
        return output, json.loads(done.stdout) if done.returncode == 0 else done.stderr

    def load(self, folder: Path, **options: Any) -> dict[str, torch.Tensor]:
        """What the model computes, and its parameters after that call."""
        with contextlib.redirect_stderr(io.StringIO()):  # compressed-tensors draws progress bars.
            torch.manual_seed(0)
            model = self.cls.from_pretrained(folder, **options)
            outputs = {f"output {i}": t for i, t in enumerate(outputs_of(model, self.inputs))}
        return outputs | dict(model.state_dict())

    def judge(
        self, quantized: Path, lazily_too: bool = False, **options: Any
    ) -> tuple[Verdict, str]:
        # transformers decodes NVFP4 by way of bfloat16, as the command says.
        narrow = "nvfp4-pack" in (quantized / "config.json").read_text()
        copy, report = self.run("dequantize", quantized, *["--dtype=bfloat16"] * narrow)
        if isinstance(report, str):
            return Verdict.WRONG, report
        wanted = self.load(copy, **options)
        # Both loads would agree on experts that had been split or transposed wrongly.
        for name, weight in self.original.items():
            if "experts" in name and not is_near(wanted[name], weight, QUANTIZATION_ERROR):
                return Verdict.WRONG, f"{name} is far from the original"
        try:
            loads = {"": self.load(quantized, **options)}
        except Exception as error:
            return Verdict.UNWARNED, first_line(error)
        if lazily_too:
            # This puts the targets and the ignore list to the test. It may raise, and some models
            # then take another path through their code, so only the parameters count.
            lazy = transformers.CompressedTensorsConfig(dequantize=False)
            with contextlib.suppress(Exception):
                got = self.load(quantized, quantization_config=lazy)
                outputs = {name: wanted[name] for name in wanted if name.startswith("output ")}
                loads["with dequantize=False, "] = got | outputs
        for (how, got), name in itertools.product(loads.items(), wanted):
            if not agrees(got, wanted, name):
                return Verdict.WRONG, f"{how}{name} differs"
        return Verdict.RIGHT, ""

    def check(self, flags: list[str], lazily_too: bool = False) -> tuple[Verdict, str, set[str]]:
        """The verdict, its cause, and the names of the tensors that were quantized."""
        output, report = self.run("quantize", self.source, *flags)
        if isinstance(report, str):
            return Verdict.REFUSED if "--trust-names" in report else Verdict.WRONG, report, set()
        if not (names := quantized_names(report)):
            return Verdict.COPIED, "", names
        verdict, detail = self.judge(output, lazily_too)
        warning = next((line for line in report["warnings"] if "raises an error" in line), None)
        if warning is None or verdict == Verdict.WRONG:
            return verdict, detail, names
        if verdict == Verdict.RIGHT:
            return Verdict.FALSE_WARNING, warning, names
        for remedy in re.findall(r"--\w+ \w+", warning):
            if self.check(flags + remedy.split())[0] not in (Verdict.RIGHT, Verdict.COPIED):
                return Verdict.FALSE_WARNING, f"{remedy} is no remedy", names
        if "dtype=torch.bfloat16" in warning:
            with contextlib.suppress(RuntimeError):  # Some models never run in bfloat16.
                if self.judge(output, dtype=torch.bfloat16)[0] != Verdict.RIGHT:
                    return Verdict.FALSE_WARNING, "bfloat16 is no remedy", names
        return Verdict.WARNED, warning, names


def quantized_names(report: Any) -> set[str]:
    return {row["name"] for row in report["tensors"] if row["action"] == "quantized"}


def layer_of(name: str) -> str:
    """A pattern for the layer that holds a tensor, or for its module if it is in none."""
    match = re.match(r".*?\.\d+(?=\.)", name)
    return match[0] if match else name.removesuffix(".weight")


def check_case(subject: Subject, flags: list[str], baseline: str | None) -> tuple[Case, set[str]]:
    dtype = subject.source.name
    verdict, detail, names = subject.check(
        flags, lazily_too=dtype == "bfloat16" and flags[1] in ("mxfp8", "fp8_row")
    )
    case = Case(subject.cls.__name__, " ".join([dtype, *flags]), verdict, detail)
    if baseline:
        old = replace(subject, program=baseline)
        output, report = old.run("quantize", subject.source, *flags)
        more = set() if isinstance(report, str) else quantized_names(report)
        if more := more - names if verdict == Verdict.RIGHT else more:
            case.baseline = old.judge(output)[0]
            if case.baseline == Verdict.RIGHT and not verdict.isupper():
                case.verdict, case.detail = Verdict.REGRESSED, f"{verdict}; {min(more)}"
    return case, names


def with_experts_fused(model: Any, subject: Subject) -> Subject | None:
    """The model as it is in memory, if the usual file has its experts apart and both load."""
    with safe_open(subject.source / "model.safetensors", "pt") as file:
        if not any(".experts.0." in name for name in file.keys()):  # noqa: SIM118
            return None
    fused = replace(subject, source=subject.source.with_name("fused"))
    model.save_pretrained(fused.source, save_original_format=False)
    with contextlib.suppress(Exception):
        loaded = fused.load(fused.source)
        if all(torch.equal(loaded[name], value) for name, value in subject.original.items()):
            return fused
    return None


def check_model(
    name: str,
    program: str = "stridewise",
    baseline: str | None = None,
    dtypes: Sequence[str] = DTYPES,
    exclude: str | None = None,
    formats: Sequence[str] = FORMATS,
    **options: Any,
) -> Iterator[Case]:
    """`exclude` is by default a layer drawn at random. `options` are for the configuration."""
    try:
        cls = getattr(transformers, name)
        model, inputs = tiny_model(cls, **options)
    except Exception as error:
        yield Case(name, "", Verdict.NOT_RUN, first_line(error))
        return
    with tempfile.TemporaryDirectory() as scratch:
        for dtype in sorted(dtypes, reverse=True):  # The widest first, since casts are in place.
            subject = Subject(cls, inputs, Path(scratch, dtype), program)
            try:
                model.to(getattr(torch, dtype)).save_pretrained(subject.source)
                subject.original = subject.load(subject.source)
                if any(t.isnan().any() for t in subject.original.values()):
                    raise ValueError("it computes NaN")
            except Exception as error:
                yield Case(name, dtype, Verdict.NOT_RUN, first_line(error))
                continue
            for form in formats:
                case, names = check_case(subject, ["--format", form], baseline)
                yield case
                if names:
                    pattern = exclude or layer_of(random.Random(name).choice(sorted(names)))
                    flags = ["--format", form, "--exclude", pattern]
                    yield check_case(subject, flags, baseline)[0]
            if dtype == "bfloat16" and (fused := with_experts_fused(model, subject)):
                for form in formats:
                    yield check_case(fused, ["--format", form], baseline)[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("classes", nargs="*", help="such as LlamaForCausalLM; by default all")
    parser.add_argument("--program", default="stridewise")
    parser.add_argument("--baseline", help="an earlier stridewise, which must do no better")
    parser.add_argument("--dtype", action="append", help="instead of bfloat16 and float32")
    parser.add_argument("--format", action="append", choices=FORMATS, help="instead of all")
    parser.add_argument("--results", type=Path, help="a file of JSON lines, to add to and resume")
    arguments = parser.parse_args()

    results = arguments.results
    lines = results.read_text().splitlines() if results and results.exists() else []
    cases = [Case(**json.loads(line)) for line in lines]
    done = {case.model for case in cases}
    for name in arguments.classes or all_classes():
        if name in done:
            continue
        dtypes, formats = arguments.dtype or DTYPES, arguments.format or FORMATS
        new = list(check_model(name, arguments.program, arguments.baseline, dtypes, None, formats))
        cases += new
        if results:
            with results.open("a") as file:
                file.writelines(json.dumps(asdict(case)) + "\n" for case in new)

    failures = [case for case in cases if case.verdict.isupper()]
    for case in failures:
        print(f"{case.model} {case.flags}: {case.verdict}: {case.detail}")
    for verdict, count in Counter(case.verdict for case in cases).most_common():
        models = {case.model for case in cases if case.verdict == verdict}
        print(f"{count:5} cases of {len(models):3} classes: {verdict}")
    return 1 if failures else 0


if __name__ == "__main__":
    huggingface_hub.constants.HF_HUB_OFFLINE = True  # A few defaults name a published model.
    os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(logging.CRITICAL)
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    sys.exit(main())
