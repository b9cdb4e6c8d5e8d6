"""A sample of the sweep over transformers' architectures, and some hard cases."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import save_file
from sweep import FORMATS, Subject, Verdict, check_model, text_classes
from tiny_models import SIZES, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore")

ROOT = Path(__file__).parents[3]
SAMPLE = random.Random(0).sample(text_classes(), 6)
MX = ["mxfp8", "mxfp4"]
HARD = {
    "GraniteMoeForCausalLM": {},  # Its experts are renamed, and their scales would not be.
    "JetMoeForCausalLM": {},  # Its experts are 3-D weights of a class of its own.
    "ModernBertForMaskedLM": {},  # Its tied head is called decoder.
    "XLMWithLMHeadModel": {},
    "T5ForConditionalGeneration": {},  # It cannot be initialized with packed weights.
    "NomicBertForMaskedLM": {},  # Its projections are split as they are loaded.
    "Qwen4ForCausalLM": {"dtypes": ["bfloat16"]},  # One of its modules is called *_weight.
    "LlavaForConditionalGeneration": {"exclude": "vision_tower", "dtypes": ["bfloat16"]},
    "ViTForImageClassification": {"exclude": "layer.0", "dtypes": ["bfloat16", "float16"]},
    "VisionEncoderDecoderModel": {
        "decoder": {"model_type": "gpt2", "add_cross_attention": True},
        "dtypes": ["bfloat16"],
    },
}


def saved(name, folder):
    model, inputs = tiny_model(getattr(transformers, name))
    model.save_pretrained(folder / "source")
    return Subject(type(model), inputs, folder / "source", "stridewise")


@pytest.mark.parametrize("name", HARD)
def test_a_hard_model_equals_its_dequantized_copy(name):
    cases = list(check_model(name, formats=MX, **HARD[name]))
    assert len(cases) >= 4
    assert [case for case in cases if case.verdict != Verdict.RIGHT] == []


@pytest.mark.parametrize("name", SAMPLE)
def test_a_sampled_model_is_right_or_the_command_says_what_works(name):
    cases = list(check_model(name, formats=random.Random(name).sample(FORMATS, 3)))
    assert len(cases) >= 4
    sound = (Verdict.RIGHT, Verdict.COPIED, Verdict.WARNED)
    assert [case for case in cases if case.verdict not in sound] == []


def test_the_command_says_in_which_formats_experts_load():
    cases = list(check_model("MixtralForCausalLM", dtypes=["bfloat16"], exclude="experts"))
    assert len(cases) == 15
    warned = [case for case in cases if case.verdict != Verdict.RIGHT]
    assert {case.verdict for case in warned} == {Verdict.WARNED}
    assert [case.flags for case in warned] == [
        "bfloat16 --format mxfp8",
        "bfloat16 --format nvfp4",
        "fused --format nvfp4",
    ]
    assert all("--format mxfp4 or --format fp8_row" in case.detail for case in warned)


def test_nvfp4_experts_would_load_wrong_without_the_group_that_stops_them(tmp_path):
    mixtral = saved("MixtralForCausalLM", tmp_path)
    output, _ = mixtral.run("quantize", mixtral.source, "--format", "nvfp4")
    assert mixtral.judge(output)[0] == Verdict.UNWARNED
    config = json.loads((output / "config.json").read_text())
    del config["quantization_config"]["config_groups"]["plain_experts"]
    (output / "config.json").write_text(json.dumps(config))
    assert mixtral.judge(output)[0] == Verdict.WRONG


@pytest.mark.parametrize(
    ("name", "form"),
    [("GptOssForCausalLM", "mxfp4"), ("Llama4ForCausalLM", "nvfp4"), ("Llama4ForCausalLM", "fp8")],
)
def test_fused_experts_load_in_the_form_of_their_architecture(tmp_path, name, form):
    subject = saved(name, tmp_path)
    subject.original = subject.load(subject.source)
    verdict, detail, names = subject.check(["--format", form])
    assert verdict == Verdict.RIGHT, detail
    assert any(".experts." in name for name in names)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("GptOssForCausalLM", "mxfp4"),
        ("Llama4ForCausalLM", "nvfp4"),
        ("Qwen3MoeForCausalLM", "fp8_row"),
    ],
)
def test_layers_and_experts_may_have_numbers_of_two_digits(name, form, monkeypatch):
    many = {r"num_hidden_layers|num_(local_)?experts": 11, r"\w*intermediate_size\w*": 32}
    monkeypatch.setattr("tiny_models.SIZES", many | SIZES)
    cases = list(check_model(name, dtypes=["bfloat16"], exclude="layers.1", formats=[form]))
    assert len(cases) >= 2
    assert [case for case in cases if case.verdict != Verdict.RIGHT] == []


def test_gpt2_is_quantized_only_on_request(tmp_path):
    gpt2 = saved("GPT2LMHeadModel", tmp_path)
    assert gpt2.check([])[0] == Verdict.COPIED
    verdict, _, names = gpt2.check(["--include", "c_*"])
    assert (verdict, len(names)) == (Verdict.RIGHT, 8)


def test_the_sweep_sees_scales_that_are_lost(tmp_path):
    assert saved("GraniteMoeForCausalLM", tmp_path).check(["--trust-names"])[0] == Verdict.WRONG


def test_one_tower_loads_from_a_whole_clip(tmp_path):
    clip = saved("CLIPModel", tmp_path)
    ids = {"input_ids": clip.inputs["input_ids"]}
    text = Subject(transformers.CLIPTextModel, ids, clip.source, clip.program)
    assert text.check([])[0] == Verdict.RIGHT


def test_a_peft_adapter_is_refused(tmp_path):
    (adapter := tmp_path / "adapter").mkdir()
    (adapter / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 32}))
    module = "base_model.model.model.layers.0.self_attn.q_proj"
    tensors = {f"{module}.lora_{side}.weight": torch.ones(32, 32) for side in "AB"}
    save_file(tensors, adapter / "adapter_model.safetensors")

    words = ["stridewise", "quantize", adapter, "-o", tmp_path / "out"]
    done = subprocess.run(words, capture_output=True, text=True)

    assert done.returncode == 1
    assert "adapter" in done.stderr
    assert "--trust-names" in done.stderr
    assert not (tmp_path / "out").exists()


def by_type(table):
    comment, *blocks = table.removesuffix("\n").split("\n\n")
    heads_and_bodies = (block.split("\n", 1) for block in blocks)
    return comment, {t: body for head, body in heads_and_bodies for t in head.split("\t")[1:]}


def test_the_table_is_what_the_generator_writes():
    types = {getattr(transformers, name).config_class.model_type for name in [*SAMPLE, *HARD]}
    words = [sys.executable, ROOT / "tools/architectures/generate.py", *types]
    comment, written = by_type(subprocess.check_output(words, text=True))

    stored = by_type((ROOT / "tools/cli/checkpoint/architectures.tsv").read_text())
    assert (comment, written) == (stored[0], {t: stored[1][t] for t in types})
