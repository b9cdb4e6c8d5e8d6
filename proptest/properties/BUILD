load("//proptest:defs.bzl", "sw_property")
load("//proptest:layouts.bzl", "sw_layout_check")
load("//tools/build:defs.bzl", "sw_library")

package(default_visibility = [
    "//fuzz:__pkg__",
    "//tools/gpu_check:__pkg__",
])

sw_property(
    name = "aliases_are_pruned",
    runs = 3000,
    deps = [
        "//core/ops",
        "//core/testing:counting_allocator",
        "//proptest:generators",
        "//proptest/generators:view_step",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "block_formats_follow_model",
    runs = 3000,
    deps = [
        "//core/mx",
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:block_formats",
        "//proptest/generators:contexts",
        "//proptest/generators:enums",
        "//proptest/models:block_grid",
        "//proptest/models:blocks",
        "//proptest/models:floats",
    ],
)

sw_property(
    name = "buckets_follow_model",
    runs = 5000,
    deps = [
        "//core/flatten:buckets",
        "//proptest:generators",
        "//proptest/generators:contexts",
    ],
)

sw_property(
    name = "derived_examples_stay_valid",
    runs = 5000,
    deps = [
        "//core/base:dtype",
        "//proptest/layouts/cases",
    ],
)

sw_property(
    name = "embedding_lookup_matches_model",
    runs = 4000,
    deps = [
        "//core/embedding",
        "//core/numeric",
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/generators:enums",
        "//proptest/models:embedding",
    ],
)

sw_property(
    name = "embedding_views_write_through",
    runs = 4000,
    deps = [
        "//core/embedding",
        "//core/numeric",
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/generators:enums",
        "//proptest/models:embedding",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "storage_only_types",
    srcs = [
        "storage_only/casts.cc",
        "storage_only/moves.cc",
        "storage_only/refusals.cc",
    ],
    runs = 2500,
    deps = [
        "//core",
        "//core/dlpack",
        "//core/safetensors",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/models:floats",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "permuted_copies_match_model",
    runs = 5000,
    deps = [
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
    ],
)

sw_property(
    name = "alignment_is_proved",
    runs = 10000,
    deps = [
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
    ],
)

sw_property(
    name = "arithmetic_matches_model",
    runs = 6000,
    deps = [
        "//core/numeric",
        "//core/ops",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/models:floats",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "empty_tensors_stand_alone",
    runs = 3000,
    deps = [
        "//core/flatten",
        "//core/mx",
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
    ],
)

sw_property(
    name = "failed_calls_change_nothing",
    runs = 20000,
    deps = [
        "//proptest/fault_injection:call_checker",
        "//proptest/fault_injection:scenarios",
    ],
)

sw_property(
    name = "far_elements_are_reached",
    runs = 1000,
    deps = [
        "//core/flatten",
        "//core/matmul",
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/generators:enums",
    ],
)

sw_property(
    name = "tensors_follow_model",
    runs = 3000,
    deps = [
        "//core/flatten",
        "//core/ops",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/generators:view_step",
    ],
)

sw_property(
    name = "grouped_mm_is_one_matmul_each",
    runs = 2000,
    deps = [
        "//core/grouped",
        "//core/matmul",
        "//core/ops",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:contexts",
    ],
)

sw_property(
    name = "matmul_keeps_its_bound",
    runs = 4000,
    deps = [
        "//core/cpu:cpu_backend",
        "//core/matmul",
        "//core/numeric",
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/models:dot",
    ],
)

sw_property(
    name = "mx_matches_reference",
    runs = 5000,
    deps = [
        "//core/mx",
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/models:floats",
        "//proptest/models:mx",
    ],
)

sw_property(
    name = "mx_forms_follow_blocks",
    runs = 2000,
    deps = [
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/generators:enums",
        "//proptest/models:block_grid",
        "//proptest/models:floats",
        "//proptest/models:mx",
    ],
)

sw_property(
    name = "groups_follow_members",
    runs = 1500,
    deps = [
        "//core/grouped",
        "//core/ops",
        "//core/testing:counting_allocator",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/generators:enums",
        "//proptest/generators:groups",
    ],
)

sw_property(
    name = "overlap_is_exact",
    srcs = ["layout/overlap_is_exact.cc"],
    runs = 5000,
    deps = [
        "//core/layout",
        "//proptest:generators",
    ],
)

sw_property(
    name = "hard_overlaps_are_decided",
    srcs = ["layout/hard_overlaps_are_decided.cc"],
    runs = 100,
    deps = [
        "//core/layout",
        "//proptest:generators",
    ],
)

sw_property(
    name = "borrowed_memory_overlaps",
    srcs = ["layout/borrowed_memory_overlaps.cc"],
    runs = 3000,
    deps = [
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
    ],
)

sw_library(
    name = "arguments",
    srcs = ["refusals/arguments.cc"],
    hdrs = ["refusals/arguments.h"],
    deps = [
        "//core/ops",
        "//core/tensor",
        "//proptest:property",
        "//proptest/generators:contexts",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sw_property(
    name = "refusals_are_exact",
    srcs = [
        "cost/cuts_spare_blocks.cc",
        "refusals/attention.cc",
        "refusals/autograd.cc",
        "refusals/boundaries.cc",
        "refusals/causes.cc",
        "refusals/cost.cc",
        "refusals/embedding.cc",
        "refusals/groups.cc",
        "refusals/products.cc",
        "refusals/tensors.cc",
    ],
    cold = True,
    runs = 1000,
    deps = [
        ":arguments",
        "//core/attention",
        "//core/attention:plan",
        "//core/autograd",
        "//core/cost",
        "//core/cost:profile_json",
        "//core/embedding",
        "//core/flatten:buckets",
        "//core/grouped",
        "//core/layout",
        "//core/matmul",
        "//core/mx",
        "//core/ops",
        "//core/sharding",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:block_formats",
        "//proptest/generators:contexts",
        "//proptest/models:floats",
        "//proptest/models:sharding",
        "@abseil-cpp//absl/numeric:int128",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "files_take_what_fits",
    srcs = [
        "files/evicted_pages.cc",
        "refusals/files.cc",
        "refusals/namings.cc",
    ],
    cold = True,
    runs = 400,
    deps = [
        ":arguments",
        "//core/checkpoint",
        "//core/mx",
        "//core/ops",
        "//core/safetensors",
        "//proptest/generators:contexts",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "records_know_their_memory",
    srcs = [
        "autograd/records.cc",
        "autograd/seals.cc",
        "autograd/strided_views.cc",
        "autograd/wanted_gradients.cc",
    ],
    cold = True,
    runs = 2000,
    deps = [
        "//core/autograd",
        "//core/memory",
        "//core/ops",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:contexts",
    ],
)

sw_property(
    name = "text_reads_as_written",
    srcs = [
        "text/json_values.cc",
        "text/printable.cc",
        "text/printed_tensors.cc",
    ],
    cold = True,
    runs = 2000,
    deps = [
        "//core/internal:json",
        "//core/internal:text",
        "//core/tensor",
        "//proptest:generators",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sw_property(
    name = "gradients_match_differences",
    runs = 5000,
    deps = [
        "//core/autograd",
        "//core/ops",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "hostile_arguments_are_refused",
    runs = 5000,
    deps = [
        "//core/flatten",
        "//core/mx",
        "//core/ops",
        "//core/tensor",
        "//proptest:generators",
    ],
)

sw_property(
    name = "orders_follow_pytorch",
    srcs = ["layout/dim_orders.cc"],
    cold = True,
    runs = 3000,
    deps = [
        "//core/layout",
        "//proptest:generators",
    ],
)

sw_property(
    name = "strides_survive",
    runs = 5000,
    deps = [
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/generators:view_step",
    ],
)

sw_property(
    name = "product_gradients_are_exact",
    runs = 2000,
    deps = [
        "//core/autograd",
        "//core/ops",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:contexts",
    ],
)

sw_property(
    name = "attention_matches_model",
    runs = 1500,
    deps = [
        "//core/attention",
        "//core/attention:plan",
        "//core/cpu:cpu_backend",
        "//core/numeric",
        "//core/ops",
        "//core/tensor",
        "//core/testing:attention_spy",
        "//proptest:generators",
        "//proptest/generators:contexts",
    ],
)

sw_property(
    name = "attention_repair_is_sound",
    runs = 10000,
    deps = [
        "//core/attention",
        "//core/attention:plan",
        "//core/ops",
        "//proptest:generators",
        "//proptest:model",
        "//proptest/generators:contexts",
        "//proptest/generators:enums",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "safetensors_reader_is_safe",
    runs = 20000,
    deps = [
        "//core/safetensors",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "json_follows_its_grammar",
    runs = 10000,
    deps = [
        "//core/internal:json",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "safetensors_round_trip",
    runs = 2000,
    deps = [
        "//core/safetensors",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "dlpack_import_is_checked",
    runs = 20000,
    deps = [
        "//core/dlpack",
        "//core/memory",
        "@abseil-cpp//absl/numeric:int128",
        "@dlpack",
    ],
)

sw_property(
    name = "dlpack_round_trips",
    runs = 5000,
    deps = [
        "//core/dlpack",
        "//core/memory",
        "//proptest:generators",
        "//proptest:model",
        "@dlpack",
    ],
)

sw_layout_check(
    name = "kernels_take_any_layout",
    srcs = ["kernels_take_any_layout.cc"],
    corpus = "corpus/kernels_take_any_layout.txt",
    deps = [
        "//core",
        "//core/dlpack",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@dlpack",
    ],
)

sw_property(
    name = "shards_tile_the_tensor",
    runs = 3000,
    deps = [
        "//core/sharding",
        "//proptest:generators",
        "//proptest:model",
        "//proptest/models:sharding",
    ],
)

sw_property(
    name = "redistribution_reaches_its_goal",
    runs = 5000,
    deps = [
        "//core/sharding",
        "//proptest/models:sharding",
    ],
)

sw_property(
    name = "estimates_hold_on_every_device",
    srcs = ["cost/estimates_hold_on_every_device.cc"],
    runs = 5000,
    deps = [
        "//core/cost",
        "//core/cost:device",
        "//core/sharding",
        "//proptest:generators",
        "//proptest/generators:contexts",
        "//proptest/models:sharding",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "estimates_follow_the_manual",
    srcs = ["cost/estimates_follow_the_manual.cc"],
    runs = 5000,
    deps = [
        "//core/cost",
        "//proptest:generators",
    ],
)

sw_property(
    name = "collectives_cost_what_they_send",
    srcs = ["cost/collectives_cost_what_they_send.cc"],
    runs = 3000,
    deps = [
        "//core/cost",
        "//core/sharding",
        "//proptest:generators",
        "//proptest/models:sharding",
    ],
)

sw_property(
    name = "checkpoints_follow_their_index",
    srcs = ["files/checkpoints_follow_their_index.cc"],
    runs = 600,
    deps = [
        "//core/ops",
        "//core/safetensors",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "device_profile_parser_is_safe",
    srcs = ["cost/device_profile_parser_is_safe.cc"],
    runs = 5000,
    deps = [
        "//core/cost",
        "//core/cost:device",
        "//core/cost:profile_json",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "device_matches_reference",
    runs = 600,
    tags = ["threads"],  # The executor runs blocks on every core.
    deps = [
        "//core/embedding",
        "//core/flatten",
        "//core/flatten:buckets",
        "//core/grouped",
        "//core/ops",
        "//proptest:generators",
        "//proptest/generators:block_formats",
        "//proptest/generators:contexts",
        "//proptest/generators:devices",
        "//proptest/generators:enums",
    ],
)

sw_property(
    name = "device_products_keep_their_bound",
    srcs = ["cuda/device_products_keep_their_bound.cc"],
    runs = 600,
    deps = [
        "//core/grouped",
        "//core/matmul",
        "//core/mx",
        "//core/ops",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:block_formats",
        "//proptest/generators:devices",
        "//proptest/generators:enums",
    ],
)

sw_property(
    name = "quantized_acts_as_its_values",
    runs = 3000,
    deps = [
        "//core/grouped",
        "//core/matmul",
        "//core/mx",
        "//core/ops",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:block_formats",
        "//proptest/generators:contexts",
        "//proptest/generators:enums",
        "//proptest/generators:groups",
    ],
)
