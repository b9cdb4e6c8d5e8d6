load("//proptest:defs.bzl", "sw_property")
load("//tools/build:defs.bzl", "sw_library", "sw_test")

genrule(
    name = "architectures_header",
    srcs = ["architectures.tsv"],
    outs = ["architectures.h"],
    cmd = """(printf 'inline constexpr char kArchitectures[] = R"tsv('; cat $<; echo ')tsv";') >$@""",
)

sw_library(
    name = "architecture_table",
    srcs = ["architecture_table.cc"],
    hdrs = [
        "architecture_table.h",
        "architectures.h",
    ],
    cold = True,
    deps = ["@abseil-cpp//absl/strings"],
)

sw_library(
    name = "value_range",
    srcs = ["value_range.cc"],
    hdrs = ["value_range.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//core/base:dtype",
        "//core/base:status",
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
    ],
)

_PARTS = [
    "boxes",
    "experts",
    "formats",
    "loader",
    "loader_warnings",
    "names",
    "quantization_config",
    "quantized_tensors",
    "selection",
    "stored_weight",
    "value_types",
]

sw_library(
    name = "checkpoint",
    srcs = [part + ".cc" for part in _PARTS] + [
        "block_weight.cc",
        "integer_weight.cc",
    ],
    hdrs = [part + ".h" for part in _PARTS],
    cold = True,
    visibility = [
        ":__subpackages__",
        "//tools/cli:__pkg__",
    ],
    deps = [
        ":architecture_table",
        ":model_config",
        ":value_range",
        "//core/base:dtype",
        "//core/base:status",
        "//core/checkpoint",
        "//core/internal:json",
        "//core/internal:json_writer",
        "//core/layout",
        "//core/memory",
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "//core/safetensors",
        "//core/tensor",
        "//tools/support:interrupt",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_library(
    name = "model_config",
    srcs = ["model_config.cc"],
    hdrs = ["model_config.h"],
    visibility = [
        ":__subpackages__",
        "//tools/cli:__pkg__",
    ],
    deps = [
        "//core/base:status",
        "//core/internal:json",
        "//core/internal:json_writer",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "experts_are_joined_as_split",
    deps = [
        ":checkpoint",
        ":model_config",
        "//core/base:status",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "finite_values_stay_finite",
    deps = [
        ":value_range",
        "//core/base:dtype",
        "//core/numeric",
    ],
)

sw_test(
    name = "checkpoint_test",
    srcs = [
        "loader_test.cc",
        "selection_test.cc",
        "value_types_test.cc",
    ],
    deps = [
        ":architecture_table",
        ":checkpoint",
        ":model_config",
        "//core/mx",
        "//core/ops",
        "//core/safetensors",
        "//core/testing",
        "//tools/cli:cli_fixture",
    ],
)
