"""Writes what transformers does when it loads each architecture, as a table for `quantize`.

    python tools/architectures/generate.py > tools/cli/checkpoint/architectures.tsv
    python tools/architectures/generate.py llava gpt2

Every class of every model type is built on the meta device, and asked for its modules and for the
rules by which it renames a checkpoint's tensors. architecture_table.h describes the lines.
"""

import contextlib
import importlib
import itertools
import logging
import pkgutil
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import huggingface_hub
import torch
import transformers
from defaults import complete_config
from torch import nn
from transformers import CONFIG_MAPPING, PreTrainedConfig, PreTrainedModel
from transformers import core_model_loading as loading
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.quantizers.base import MODULES_TO_PATCH_FOR_QUANTIZATION

Line = tuple[str, ...]

# The options that add modules or ties.
WIDEST_OPTIONS = dict.fromkeys(["add_cross_attention", "is_decoder", "tie_word_embeddings"], True)
ROW_OPERATIONS = (loading.Chunk, loading.Concatenate, loading.Interleave, loading.Split)


def classes_of(config_class: type[PreTrainedConfig]) -> list[Any]:
    """The public model classes that take this configuration."""
    package = importlib.import_module(config_class.__module__.rpartition(".")[0])
    found = []
    for info in pkgutil.iter_modules(package.__path__):
        if info.name.startswith("modeling_"):
            try:
                module = importlib.import_module(f"{package.__name__}.{info.name}")
            except ImportError as error:
                print(f"{info.name} cannot be imported: {error}", file=sys.stderr)
                continue
            # Some classes insist on a library, such as SciPy, that only their loss function uses.
            vars(module)["requires_backends"] = lambda *_: None
            found += [getattr(module, name) for name in getattr(module, "__all__", ())]
    return [
        cls
        for cls in found
        if isinstance(cls, type)
        and issubclass(cls, PreTrainedModel)
        and cls.config_class is config_class
        and cls.__init__ is not PreTrainedModel.__init__
    ]


def open_keys(config_class: Any) -> list[str]:
    """The members of a configuration that may hold a model of any type."""
    return [
        key
        for key, cls in config_class.sub_configs.items()
        if not issubclass(cls, PreTrainedConfig)
    ]


def prepare(config: Any, options: dict[str, bool], path: str = "") -> None:
    """Sets the options that it has, and marks each nested model with its key and default type."""
    config.update({name: value for name, value in options.items() if hasattr(config, name)})
    for key, spec in config.sub_configs_defaults.items():
        if (nested := getattr(config, key, None)) is None:
            continue
        if key in open_keys(type(config)):
            nested.nested_as = (path + key, spec.model_type or "")
        elif not isinstance(nested, spec.config_class):
            nested.nested_as = (path + key, spec.config_class.model_type)
        else:
            prepare(nested, options, f"{path}{key}.")


def build(cls: Any) -> Any:
    """A model without data, or None if the class cannot be built."""
    for options in (WIDEST_OPTIONS, {}):
        try:
            config = complete_config(cls.config_class)
            prepare(config, options)
            with torch.device("meta"):
                return cls._from_config(config, attn_implementation="eager")
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
    print(f"{cls.__name__} cannot be built: {cause}", file=sys.stderr)
    return None


def is_within(name: str, path: str) -> bool:
    return not path or f"{name}.".startswith(f"{path}.")


def template(name: str) -> str:
    return re.sub(r"(?<![^.])\d+(?![^.])", "#", name)


class Model:
    """One class's own modules and rules: those of nested models belong to their types."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.nested: dict[str, tuple[str, str]] = {}
        self.modules: dict[str, Any] = {}
        for name, module in model.named_modules(remove_duplicate=False):
            if any(is_within(name, path) for path in self.nested):
                continue
            if isinstance(module, PreTrainedModel) and hasattr(module.config, "nested_as"):
                self.nested[name] = module.config.nested_as
            else:
                self.modules[name] = module

    def relative(self, name: str) -> str:
        """Without the prefix that tells a model with a head from its base model."""
        return f"{name}.".removeprefix(f"{self.model.base_model_prefix}.").removesuffix(".")

    def templates(self, names: Iterable[str]) -> set[str]:
        return {template(self.relative(name)) for name in names}

    def of_class(self, cls: type) -> set[str]:
        return {name for name, module in self.modules.items() if isinstance(module, cls)}

    def additions(self) -> set[str]:
        """Each Linear but those in the base model's layers, which no checkpoint leaves out."""
        base = set(self.model.base_model.modules())
        linear = self.of_class(nn.Linear)
        return {n for n in linear if self.modules[n] not in base or template(n) == n}

    def with_rank(self, rank: int) -> set[str]:
        """The modules whose weight has so many dimensions."""
        weights = ((name, getattr(m, "weight", None)) for name, m in self.modules.items())
        return {name for name, w in weights if isinstance(w, torch.Tensor) and w.ndim == rank}

    def tied(self) -> list[set[str]]:
        return [
            {name.removesuffix(".weight") for name in pair}
            for pair in self.model.get_expanded_tied_weights_keys(all_submodels=True).items()
        ]

    def kept_in_float32(self, dtype: torch.dtype, suffix: str = "") -> set[str]:
        """The modules, nested ones too, whose weight stays float32 in a model of this type. With a
        suffix, those whose tensor of that longer name would."""
        if not (plan := self.model._get_dtype_plan(dtype)):
            return set()
        pattern = loading.build_glob_alternation(list(plan))[0]
        weights = (name for name in self.model.state_dict() if name.endswith(".weight"))
        return {name.removesuffix(".weight") for name in weights if pattern.search(name + suffix)}

    def nested_in_float32(self) -> set[str]:
        """The nested models that stay float32 as a whole in a bfloat16 model."""
        if not (plan := self.model._get_dtype_plan(torch.bfloat16)):
            return set()
        pattern = loading.build_glob_alternation(list(plan))[0]
        return {path for path in self.nested if pattern.search(f"{path}.")}

    def has_weight_buffer(self) -> bool:
        buffers = {name for name, _ in self.model.named_buffers()} & self.model.state_dict().keys()
        return any("weight" in name.split(".") for name in buffers)

    def rebuilt(self) -> set[str]:
        patches: Any = MODULES_TO_PATCH_FOR_QUANTIZATION
        return {
            name
            for name, module in self.modules.items()
            if "compressed-tensors"
            in patches.get(type(module).__name__, {}).get("quantization_methods", ())
        }

    def read_on_initializing(self) -> set[str]:
        """Each Linear that cannot do without `weight` while the model loads. Ruins the model."""
        names = {self.modules[name]: name for name in self.of_class(nn.Linear)}
        weights = {module: module._parameters.pop("weight", None) for module in names}
        owners = {n: m for n, m in self.modules.items() if isinstance(m, PreTrainedModel)}
        read = set()
        pending = list({template(name): name for name in self.modules}.values())
        while pending:
            name = pending.pop()
            owner: Any = owners[max((path for path in owners if is_within(name, path)), key=len)]
            try:
                with torch.no_grad():
                    owner._init_weights(self.modules[name])
            except AttributeError as error:
                if error.name != "weight" or error.obj not in weights:
                    raise
                linear: Any = error.obj
                linear.weight = weights.pop(linear)
                read.add(names[linear])
                pending.append(name)
        return read

    def rules(self) -> Iterator[Any]:
        scopes = [self.relative(path) for path in self.nested]
        own = get_model_conversion_mapping(self.model, add_legacy=False)
        for rule in own:
            scope = rule.scope_prefix
            if scope is None or not any(is_within(scope, path) for path in scopes):
                yield rule
        # Of the rules for old checkpoints of any type, those that name a module of this one.
        for rule in get_model_conversion_mapping(self.model)[len(own) :]:
            if rule.target_patterns[0] in self.modules.keys() | self.nested.keys():
                yield rule

    def demanded(self) -> set[str]:
        """The loader cannot put its decoder before a rule that divides NAME.weight. It tries to
        unless it decodes lazily and the rule's first target is quantized."""
        return {
            rule.target_patterns[0].removesuffix(".weight")
            for rule in self.rules()
            if isinstance(rule, loading.WeightConverter)
            and len(rule.target_patterns) > 1
            and all(source.endswith(".weight") for source in rule.source_patterns)
            and not any(operation.supports_many_to_many for operation in rule.operations)
        }

    def class_lines(self) -> tuple[Line, ...]:
        nested = [("nest", self.relative(path), *rest) for path, rest in self.nested.items()]
        rules = itertools.chain.from_iterable(map(rule_lines, self.rules()))
        return (("class", self.model.base_model_prefix), *rules, *nested)


def keeps_rows(operation: Any) -> bool:
    """Whether it only moves whole rows, and so does the same to a weight and to its scales."""
    if isinstance(operation, ROW_OPERATIONS):
        return bool(operation.dim == 0)
    return isinstance(operation, loading.PermuteForRope)


def rule_lines(rule: Any) -> Iterator[Line]:
    if isinstance(rule, loading.GroupWeightRename):
        # Each name is renamed once, which a sequence does if it goes from the last pair back.
        for pair in reversed(list(zip(rule.source_patterns, rule.target_patterns, strict=True))):
            single: Any = loading.WeightRenaming(*pair)
            single.scope_prefix = rule.scope_prefix
            yield from rule_lines(single)
        return
    if not isinstance(rule, loading.WeightConverter):
        kind, targets = "rename", rule.target_patterns[:1]
    elif isinstance(rule.operations[0], loading.MergeModulelist):
        kind, targets = "stack", rule.target_patterns
    else:
        kind = "split" if all(map(keeps_rows, rule.operations)) else "convert"
        targets = rule.target_patterns
    pattern = re.sub(r"\(\?P<g\d+>", "(?:", rule.compiled_sources.pattern)
    # C++ has no lookbehind, so one that opens the pattern gets a field of its own.
    lookbehind = r"\(\?<!([^()]*)\)"
    not_after = "|".join(re.findall(lookbehind, pattern))
    pattern = re.sub(rf"^\(\?:({lookbehind})+", "(?:", pattern)
    if "(?<" in pattern:
        raise ValueError(f"the table cannot express {rule}")
    scope = "*" if rule.scope_prefix is None else rule.scope_prefix
    yield (kind, scope, not_after, pattern, *targets)


def loads_alone(part: Model, whole: Model) -> bool:
    """Whether a class for one part of a model finds its tensors in a checkpoint of the whole."""
    rules = get_model_conversion_mapping(part.model)
    renamings = [rule for rule in rules if isinstance(rule, loading.WeightRenaming)]
    names = {template(name): name for name in whole.model.state_dict()}.values()
    found = part.templates(loading.apply_renamings(name, renamings) for name in names)
    wanted = part.templates(part.model.state_dict())
    return 2 * len(wanted & found) > len(wanted)


def models_of(config_class: Any) -> list[Model]:
    return [Model(model) for model in map(build, classes_of(config_class)) if model is not None]


def describe(model_type: str) -> list[Line]:
    """The lines for one type. None if it has no class that can be built."""
    config_class = CONFIG_MAPPING[model_type]
    models = models_of(config_class)
    if not models:
        return []
    facts: dict[str, set[str]] = defaultdict(set)
    linears = [model.templates(model.of_class(nn.Linear)) for model in models]
    facts["optional"] = set.union(*(m.templates(m.additions()) for m in models))
    facts["optional"] -= set.intersection(*linears)

    for key, part_class in config_class.sub_configs.items():
        for part in [] if key in open_keys(config_class) else models_of(part_class):
            if any(loads_alone(part, whole) for whole in models):
                facts["part"].add(key)

    for model in models:
        linear, embedding = model.of_class(nn.Linear), model.of_class(nn.Embedding)
        facts["embedding"] |= model.templates(embedding)
        facts["other"] |= model.templates(model.with_rank(2) - linear - embedding)
        facts["rebuilt"] |= model.templates(model.rebuilt())
        kept = model.kept_in_float32(torch.bfloat16)
        facts["float32"] |= model.templates(kept & (model.with_rank(2) | model.with_rank(3)))
        facts["float32"] |= model.templates(model.nested_in_float32())
        for pair in model.tied():
            facts["tied" if pair <= linear else "optional"] |= model.templates(pair & linear)
        facts["demands"] |= model.demanded()
        if model.has_weight_buffer() or model.demanded():
            facts["lazy"] |= {"BF16", "F16", "F32"}
        for name, dtype in (("BF16", torch.bfloat16), ("F16", torch.float16)):
            if model.kept_in_float32(dtype):
                facts["lazy"].add(name)
            if model.kept_in_float32(dtype, "_scale") - model.kept_in_float32(dtype):
                facts["wide"].add(name)
    classes = dict.fromkeys(model.class_lines() for model in models)
    for model in models:
        facts["needs"] |= model.templates(model.read_on_initializing())
    lines = [(fact, *sorted(names)) for fact, names in sorted(facts.items()) if names]
    return lines + list(itertools.chain.from_iterable(classes))


def main(model_types: list[str]) -> None:
    types_of: dict[tuple[Line, ...], list[str]] = defaultdict(list)
    for model_type in model_types or sorted(CONFIG_MAPPING.keys()):
        with contextlib.redirect_stdout(sys.stderr):  # Some modules print as they are imported.
            lines = describe(model_type)
        if lines:
            types_of[tuple(lines)].append(model_type)
    print(
        f"# tools/architectures/generate.py wrote this from transformers {transformers.__version__}"
    )
    for description, names in types_of.items():
        print("", *map("\t".join, [("model", *names), *description]), sep="\n")


if __name__ == "__main__":
    huggingface_hub.constants.HF_HUB_OFFLINE = True  # A few defaults name a published model.
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(logging.CRITICAL)
    main(sys.argv[1:])
