"""Builds a tiny random model of a class of transformers, and inputs on which it runs."""

import contextlib
import dataclasses
import inspect
import re
from typing import Any

import torch
from defaults import REQUIRED, fill, options_of

VOCABULARY = 128
MAX_PARAMETERS = 12_000_000
MAX_IMAGE_SIDE = 384

# The size that a field gets, by the first expression that matches its whole name. Widths are
# multiples of 32, so that there is something to quantize.
SIZES = {
    r".*vocab_size.*": VOCABULARY,
    r"(\w+_)?(num|n)_(hidden_|decoder_|encoder_)?layers?|(de|en)coder_layers|depth": 2,
    r"(first_k_dense_replace|num_dense_layers|n_dense_layers|moe_layer_start_index)": 1,
    r"(\w+_)?(num|n)_(\w+_)?heads?(_kv)?|(de|en)coder_attention_heads|num_query_groups": 2,
    r"qk_(rope|nope)_head_dim|rotary_dim": 16,
    r"(\w+_)?head_(dim|size)|d_kv|d_head|kv_channels|dim_head": 32,
    r"num_experts_per_tok(en)?|(moe_)?top_?k(_experts)?|moe_k|num_selected_experts": 2,
    r"n_group|topk_group|num_expert_groups?|(mamba_)?n_groups": 1,
    r"(\w+_)?(num|n)_(local_|routed_)?experts|zero_expert_num": 4,
    r"\w*(intermediate_size|intermediate_dim|ffn_dim|ffn_hidden_size|mlp_dim)\w*": 128,
    r"d_ff|dff|d_inner|n_inner|dim_ff|feed_forward_size|hidden_dim": 128,
    r"\w*(hidden_size|embed_dim|embedding_size|embedding_dim|lora_rank|projection_dim)\w*": 64,
    r"d_model|n_embd|dim|emb_dim|d_embed|lru_width|word_embed_proj_dim|(in|out)put_dim": 64,
    r"adapter_(in_dim|input_size|out_dim)|encoder_hidden_dim": 64,
    r"(mamba_)?(d_state|chunk_size)|(ssm_)?state_size": 16,
    r"sliding_window": 8,
    r"max_position_embeddings|n_positions|max_seq_len": 256,
    r"num_kv_shared_layers|num_nextn_predict_layers": 0,
}

# Fields that get a value even if their default is None.
GIVEN = {*REQUIRED, "num_key_value_heads"}

RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16, 32, 64], "depths": [1] * 4}
RT_DETR = {"encoder_in_channels": [16, 32, 64], "decoder_in_channels": [64] * 3, "num_queries": 8}

# What the sizes above get wrong, by model type.
OVERRIDES: dict[str, dict[str, Any]] = {
    "bamba": {"attn_layer_indices": [1]},
    "blt": {"encoder_hash_byte_group_vocab": 64, "use_cache": False},
    "resnet": RESNET,
    "dots3_note_vision_encoder": {"pyramid_num_routed": [0, 4], "num_hidden_layers": 2},
    "esm": {"pad_token_id": 1, "mask_token_id": 2},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"]},
    "kolibri1_1": {"index_num_heads": 1},
    "longcat_flash": {"head_dim": 16},
    "mamba2": {"num_heads": 4},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    "musicgen_decoder": {"num_codebooks": 1},
    "musicgen_melody_decoder": {"num_codebooks": 1},
    "perceiver": {"d_latents": 64, "num_latents": 8, "num_self_attends_per_block": 2},
    "rt_detr": RT_DETR,
    "rt_detr_v2": RT_DETR,
    "rt_detr_resnet": RESNET | {"out_indices": [2, 3, 4]},
    "reformer": {"axial_pos_embds_dim": [32, 32], "axial_pos_shape": [16, 16]},
    "textnet": {"image_size": [32, 32]},
    "vibevoice_acoustic_tokenizer_encoder": {"num_filters": 2, "depths": [1] * 7},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128, "num_blocks": 2},
    "xmod": {"default_language": "en_XX"},
}
# The same by class.
CLASS_OPTIONS = {"ReformerModelWithLMHead": {"is_decoder": True}}


def tiny_value(field: str, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int):
        return value
    if re.search(r"(token_id|token_index|_id)$", field) and value >= VOCABULARY:
        return VOCABULARY - 1 - value % 31
    sizes = (size for pattern, size in SIZES.items() if re.fullmatch(pattern, field))
    return min(value, next(sizes, value))


def tiny_options(default: Any, options: dict[str, Any], keep_depth: bool) -> dict[str, Any]:
    """Arguments for the class of `default`. What is not given is derived anew from the rest."""
    depth = getattr(default, "num_hidden_layers", None)
    tiny = dict(options)
    for field in dataclasses.fields(default):
        name = field.name
        value = vars(default).get(default.attribute_map.get(name, name))
        if name in default.sub_configs:
            if value is not None:
                nested = tiny_options(value, options.get(name, {}), keep_depth)
                tiny[name] = {"model_type": value.model_type} | nested
        elif value is None or (field.default is None and name not in options.keys() | GIVEN):
            continue
        elif keep_depth and value == depth and "head" not in name:
            tiny[name] = value
        elif isinstance(value, list | tuple) and len(value) == depth and not keep_depth:
            tiny[name] = [tiny_value(name, value[0]), tiny_value(name, value[-1])]
        elif (small := tiny_value(name, value)) != value or name in GIVEN:
            tiny[name] = small
    # One layer of each kind, where there are two.
    kinds = vars(default).get("layer_types")
    if isinstance(kinds, list) and len(kinds) == depth and not keep_depth:
        other = [kind for kind in kinds if kind != kinds[0]] or kinds
        tiny["layer_types"] = [kinds[0], other[0]]
    return tiny | OVERRIDES.get(default.model_type, {})


def inputs_of(model: Any) -> dict[str, Any]:
    """Text, if the model runs on text alone. Otherwise also an image or a sound."""
    config, accepted = model.config, inspect.signature(model.forward).parameters
    generator = torch.Generator().manual_seed(0)
    inputs: dict[str, Any] = {}
    ids = torch.arange(4, 12)[None]
    if "input_ids" in accepted:
        inputs["input_ids"] = ids
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = ids
    if "input_ids" in inputs and "return_loss" not in accepted:
        return inputs
    vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
    side = getattr(vision, "image_size", 64)
    shapes = {
        "pixel_values": (3, side, side) if isinstance(side, int) else (3, *side),
        "input_values": (2000,),
        "input_features": (
            getattr(config, "num_mel_bins", 80),
            2 * getattr(config, "max_source_positions", 40),
        ),
    }
    for name in shapes.keys() & accepted.keys():
        inputs[name] = torch.randn(1, *shapes[name], generator=generator)
    return inputs


def with_an_image(model: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """For a language model that also takes square images. Raises for any other model."""
    side = model.config.vision_config.image_size
    if side > MAX_IMAGE_SIDE:
        raise ValueError("the image would take too long")
    pixels = torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        features = model.get_image_features(pixels).pooler_output[0]
    slots = torch.full((1, features.shape[-2]), model.config.image_token_id)
    both = {"input_ids": torch.cat([slots, inputs["input_ids"]], 1), "pixel_values": pixels}
    outputs_of(model, both)
    return both


def outputs_of(model: Any, inputs: dict[str, Any]) -> list[torch.Tensor]:
    """The floating-point results of one call."""
    torch.manual_seed(0)  # Some models draw masks or hashes.
    cast = {k: v.to(model.config.dtype) if v.is_floating_point() else v for k, v in inputs.items()}
    with torch.no_grad():
        result = model(**cast)
    values = result.values() if isinstance(result, dict) else result
    return [v for v in values if isinstance(v, torch.Tensor) and v.is_floating_point()]


def randomized(cls: Any, config: Any) -> Any:
    with torch.device("meta"):
        size = sum(parameter.numel() for parameter in cls(config).parameters())
    if size > MAX_PARAMETERS:
        raise ValueError(f"{size} parameters are left")
    torch.manual_seed(0)
    model = cls(config).eval()
    model.config.dtype = torch.float32
    with torch.no_grad():
        # A matrix of zeros would be the same with and without its scales.
        for parameter in model.parameters():
            if parameter.ndim >= 2 and parameter.is_floating_point() and not parameter.any():
                parameter.normal_(std=0.02)
    return model


def tiny_model(cls: Any, **options: Any) -> tuple[Any, dict[str, Any]]:
    """A float32 model that has run on the inputs that come with it. Raises if there is none."""
    options = options_of(cls.config_class) | CLASS_OPTIONS.get(cls.__name__, {}) | options
    default = cls.config_class(**options)
    fill(default)

    def attempt(keep_depth: bool) -> tuple[Any, dict[str, Any]]:
        model = randomized(cls, cls.config_class(**tiny_options(default, options, keep_depth)))
        inputs = inputs_of(model)
        outputs = outputs_of(model, inputs)
        if not outputs or any(output.isnan().any() for output in outputs):
            raise ValueError("it has no output to compare")
        with contextlib.suppress(Exception):
            inputs = with_an_image(model, inputs)
        return model, inputs

    try:
        return attempt(keep_depth=False)
    except Exception:
        return attempt(keep_depth=True)  # Other fields may count on the number of layers.
