load("//proptest:defs.bzl", "sw_property")
load("//tools/build:defs.bzl", "sw_library", "sw_test")

sw_library(
    name = "cli",
    srcs = ["main.cc"],
    hdrs = ["main.h"],
    visibility = [
        "//python:__subpackages__",
        "//tools:__pkg__",
    ],
    deps = [
        ":commands",
        ":estimate",
        ":version",
        "//core/base:status",
        "//core/internal:files",
        "//core/internal:text",
        "//core/safetensors",
        "//tools/support:interrupt",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

# MODULE.bazel is the one source of the version. The wheel reads it too.
genrule(
    name = "version_header",
    srcs = ["//:MODULE.bazel"],
    outs = ["version.h"],
    cmd = "sed -n 's/^    version = \\(.*\\),$$/#define STRIDEWISE_VERSION \\1/p' $< | head -n 1 >$@",
)

sw_library(
    name = "version",
    hdrs = ["version.h"],
)

_PARTS = [
    "convert",
    "model_folder",
    "options",
    "plan",
    "report",
    "transcoder",
]

sw_library(
    name = "commands",
    srcs = [part + ".cc" for part in _PARTS],
    hdrs = [part + ".h" for part in _PARTS],
    deps = [
        ":deviation",
        ":model_config",
        "//core/base:dtype",
        "//core/base:status",
        "//core/internal:files",
        "//core/internal:json",
        "//core/internal:text",
        "//core/kernel:thread_pool",
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "//core/safetensors",
        "//tools/cli/checkpoint",
        "//tools/cli/checkpoint:value_range",
        "//tools/cli/files",
        "//tools/support:interrupt",
        "//tools/support:terminal",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/types:span",
    ],
)

_ESTIMATE_PARTS = [
    "estimate",
    "estimate_options",
    "ranking",
]

sw_library(
    name = "estimate",
    srcs = [part + ".cc" for part in _ESTIMATE_PARTS],
    hdrs = [part + ".h" for part in _ESTIMATE_PARTS],
    deps = [
        ":commands",
        "//core/base:status",
        "//core/cost",
        "//core/cost:device",
        "//core/cost:profile_json",
        "//core/internal:json",
        "//core/internal:text",
        "//core/ops",
        "//core/sharding",
        "//tools/cli/files",
        "//tools/support:terminal",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sw_library(
    name = "model_config",
    srcs = ["model_config.cc"],
    hdrs = ["model_config.h"],
    visibility = ["//tools/cli:__subpackages__"],
    deps = [
        "//core/base:status",
        "//core/internal:json",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "model_config_is_safe",
    runs = 20000,
    deps = [
        ":model_config",
        "//core/testing:counting_new",
        "@abseil-cpp//absl/strings",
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

sw_library(
    name = "cli_fixture",
    testonly = True,
    hdrs = ["cli_fixture.h"],
    visibility = [":__subpackages__"],
    deps = [
        ":cli",
        "//core/ops",
        "//core/safetensors",
        "//core/testing",
        "//core/testing:scratch_folder",
        "@googletest//:gtest",
    ],
)

sw_test(
    name = "cli_test",
    deps = [
        ":cli_fixture",
        ":model_config",
        "//core/internal:text",
        "//core/mx",
        "//core/ops",
        "//core/safetensors",
        "//core/testing",
        "//tools/cli/checkpoint",
        "//tools/support:terminal",
    ],
)
