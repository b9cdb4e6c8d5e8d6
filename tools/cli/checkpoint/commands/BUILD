load("//proptest:defs.bzl", "sw_property")
load("//tools/build:defs.bzl", "sw_library", "sw_test")

_PARTS = [
    "convert",
    "model_folder",
    "options",
    "plan",
    "report",
    "step",
    "transcoder",
    "worker",
]

sw_library(
    name = "commands",
    srcs = [part + ".cc" for part in _PARTS],
    hdrs = [part + ".h" for part in _PARTS],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":deviation",
        "//core/base:dtype",
        "//core/base:status",
        "//core/checkpoint",
        "//core/internal:files",
        "//core/internal:json",
        "//core/internal:json_writer",
        "//core/internal:text",
        "//core/kernel:thread_pool",
        "//core/layout",
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "//core/safetensors",
        "//core/tensor",
        "//tools/cli/checkpoint",
        "//tools/cli/checkpoint:model_config",
        "//tools/cli/checkpoint:value_range",
        "//tools/cli/files",
        "//tools/support:common_flags",
        "//tools/support:flags",
        "//tools/support:interrupt",
        "//tools/support:table",
        "//tools/support:terminal",
        "//tools/support:user_path",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_library(
    name = "deviation",
    srcs = ["deviation.cc"],
    hdrs = ["deviation.h"],
    textual_hdrs = ["deviation.cc"],
    deps = [
        "//core/base:dtype",
        "//core/cpu:simd",
        "//core/mx/kernels",
        "//core/mx/kernels:decode",
        "//core/numeric",
        "@highway//:hwy",
    ],
)

sw_property(
    name = "quantized_files_keep_their_values",
    runs = 400,
    deps = [
        "//core/base:status",
        "//core/checkpoint",
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "//proptest:generators",
        "//tools/cli/checkpoint",
        "@abseil-cpp//absl/strings",
    ],
)

sw_test(
    name = "commands_test",
    srcs = [
        "experts_test.cc",
        "formats_test.cc",
    ],
    deps = [
        "//core/checkpoint",
        "//core/mx",
        "//core/ops",
        "//tools/cli:cli_fixture",
        "//tools/cli/checkpoint",
    ],
)
