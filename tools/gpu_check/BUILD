load("//tools/build:defs.bzl", "sw_binary", "sw_library", "sw_test")
load("//tools/build:script_test.bzl", "script_test")

# Properties of the operations that CUDA has.
_PROPERTIES = [
    "alignment_is_proved",
    "arithmetic_matches_model",
    "attention_matches_model",
    "attention_repair_is_sound",
    "block_formats_follow_model",
    "buckets_follow_model",
    "device_matches_reference",
    "device_products_keep_their_bound",
    "embedding_lookup_matches_model",
    "embedding_views_write_through",
    "empty_tensors_stand_alone",
    "gradients_match_differences",
    "grouped_mm_is_one_matmul_each",
    "groups_follow_members",
    "matmul_keeps_its_bound",
    "mx_forms_follow_blocks",
    "mx_matches_reference",
    "storage_only_types",
    "strides_survive",
    "tensors_follow_model",
]

sw_library(
    name = "steps",
    srcs = [
        "check.cc",
        "large_tensor.cc",
        "steps.cc",
        "timings.cc",
    ],
    hdrs = [
        "check.h",
        "steps.h",
        "timings.h",
    ],
    deps = [
        "//core",
        "//cuda:graph",
        "//cuda/interpreter/tests:cases",
        "//proptest:property",
        "//proptest:rapidcheck_engine",
        "//proptest/generators:devices",
        "//tools/support:process",
        "//tools/support:table",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@nlohmann_json//:json",
    ],
)

sw_library(
    name = "program",
    srcs = ["main.cc"],
    deps = [
        ":steps",
        "//core/base:status",
        "//core/internal:json_writer",
        "//cuda:executor",
        "//cuda/interpreter/tests:cases",
        "//tools/support:flags",
        "//tools/support:user_path",
        "@abseil-cpp//absl/strings",
    ] + ["//proptest/properties:" + name for name in _PROPERTIES],
    alwayslink = True,
)

sw_binary(
    name = "gpu_check",
    srcs = ["with_gpu.cc"],
    data = ["time_torch.py"],
    deps = [
        ":program",
        ":steps",
        "//core/base:status",
        "//core/ops",
        "//cuda",
        "@stridewise_cuda_toolkit//:headers",
    ],
)

sw_binary(
    name = "without_gpu",
    srcs = ["without_gpu.cc"],
    data = ["time_torch.py"],
    deps = [
        ":program",
        ":steps",
        "@abseil-cpp//absl/status",
    ],
)

genrule(
    name = "archive",
    srcs = [
        "NOTICE",
        "time_torch.py",
        ":gpu_check",
        "//tools:release/pack.sh",
    ],
    outs = ["gpu_check.tar.gz"],
    cmd = "BUNDLE_CXX_RUNTIME=1 $(location //tools:release/pack.sh) $@ '$(STRIP)' $(execpath :gpu_check) $(location NOTICE) $(location time_torch.py)",
    target_compatible_with = ["@platforms//os:linux"],
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
    visibility = ["//cuda:__pkg__"],
)

sw_test(
    name = "check_test",
    size = "medium",
    data = [":without_gpu"],
    deps = [
        "//tools/support:process",
        "@nlohmann_json//:json",
    ],
)

sw_test(
    name = "steps_test",
    size = "medium",
    deps = [
        ":steps",
        "//core/testing:status_matchers",
        "//cuda:executor",
        "//cuda/kernels:launchers",
        "//proptest:property",
        "//proptest:rapidcheck_engine",
        "@abseil-cpp//absl/strings",
    ],
)

script_test(
    name = "archive_test",
    size = "small",
    args = ["$(rootpath :archive)"],
    data = [":archive"],
    script = "archive_test.sh",
)
