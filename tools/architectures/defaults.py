"""The default configuration of a model type, completed where transformers cannot build from it."""

import copy
from typing import Any

from transformers import AutoConfig

# For fields whose default is None although the model needs a value.
REQUIRED: dict[str, Any] = {
    "audio_vocab_size": 128,
    "context_length": 8,
    "decoder_depth": 1,
    "decoder_hidden_size": 64,
    "decoder_num_heads": 2,
    "deepstack_layer_map": [[-1, 0]],
    "downsample_rate": "1/2",
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "prediction_length": 4,
    "spatial_target_layers": [0],
    "vocab_size": 128,
    "vocabulary_map": {"<image>": 3},
}

ROPE = {"rope_type": "default", "rope_theta": 1e4}
COMPASS = {"rope_parameters": {"full_attention": ROPE}}
DIFFUSION = {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 64}
HEAD = {"head_dim": 32}
INDEXER = {f"indexer_{size}": 2 for size in ("n_heads", "compress_ratio")} | {
    "indexer_budget": 4,
    "indexer_head_dim": 256,
    "indexer_kv_heads": 1,
}
OCR = {"num_hidden_layers": 2, "mlp_layer_types": ["dense", "sparse"]}
TALKER = {"shared_expert_intermediate_size": 64}
UNSHARED = {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}


def nesting(**types: str) -> dict[str, Any]:
    return {key: {"model_type": model_type} for key, model_type in types.items()}


# By model type.
OPTIONS: dict[str, dict[str, Any]] = {
    "aya_vision": nesting(vision_config="siglip_vision_model"),
    "bridgetower": {"contrastive_hidden_size": 64, "logit_scale_init_value": 1.0},
    "cohere_compass": {"text_config": COMPASS},
    "cohere_compass_text": COMPASS,
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_ocr2": {"text_config": OCR},
    "deepseek_ocr2_text": OCR,
    "diffusion_gemma": {"text_config": DIFFUSION, "vision_config": {}},
    "diffusion_gemma_text": DIFFUSION,
    "encoder-decoder": nesting(encoder="bert", decoder="bert"),
    "gemma4_assistant": {"text_config": UNSHARED},
    "hunyuan_v1_dense": HEAD,
    "hunyuan_v1_moe": HEAD,
    "hunyuan_vl": {"text_config": HEAD},
    "hunyuan_vl_text": HEAD,
    "lfm2_moe": {"num_hidden_layers": 4, "layer_types": ["conv", "full_attention"] * 2},
    "ministral": HEAD,
    "moonshine_streaming": {"num_key_value_heads": 8},
    "musicgen": nesting(text_encoder="t5", audio_encoder="encodec") | {"decoder": {}},
    "musicgen_melody": nesting(text_encoder="t5", audio_encoder="encodec") | {"decoder": {}},
    "nemotron": {"num_key_value_heads": 8},
    "omdet-turbo": nesting(backbone_config="swin") | {"timm_kwargs": {}},
    "pix2struct_text_model": {"initializer_range": 0.02},
    "qwen3_omni_moe": {"talker_config": {"text_config": TALKER, "spatial_merge_size": 2}},
    "qwen3_omni_moe_talker_text": TALKER,
    "qwen4_exp": {"text_config": INDEXER},
    "qwen4_exp_text": INDEXER,
    "rag": nesting(question_encoder="dpr", generator="bart"),
    "speech-encoder-decoder": nesting(encoder="wav2vec2", decoder="bert"),
    "t5gemma2_encoder": {"text_config": {"dropout_rate": 0.0}},
    "vision-encoder-decoder": nesting(encoder="vit", decoder="bert"),
    "vision-text-dual-encoder": nesting(vision_config="vit", text_config="bert"),
    "vitmatte": {
        "fusion_hidden_sizes": [256, 128, 64, 32],
        "convstream_hidden_sizes": [48, 96, 192],
    },
}


def stand_in_for_timm(key: str, original: Any) -> Any:
    """A nested model that transformers builds without the timm library."""
    if key == "backbone_config":
        return AutoConfig.for_model("resnet", out_features=["stage2", "stage3", "stage4"])
    tower = AutoConfig.for_model("vit", model_args={"embed_dim": 768})
    for field, value in vars(original).items():
        vars(tower).setdefault(field, value)
    return tower


def fill(config: Any) -> None:
    for field, value in REQUIRED.items():
        if vars(config).get(field, value) is None:
            setattr(config, field, value)
    for key in config.sub_configs:
        if (nested := getattr(config, key, None)) is None:
            continue
        if nested.model_type in ("gemma3n_vision", "timm_backbone", "timm_wrapper"):
            vars(config)[key] = stand_in_for_timm(key, nested)
        else:
            fill(nested)


def options_of(config_class: Any) -> dict[str, Any]:
    return copy.deepcopy(OPTIONS.get(config_class.model_type, {}))


def complete_config(config_class: Any) -> Any:
    config = config_class(**options_of(config_class))
    fill(config)
    return config
