load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "numeric",
    hdrs = ["bits.h"],
    public_hdrs = [
        "block_format.h",
        "element.h",
        "mx_block.h",
        "mx_options.h",
        "mx_scales.h",
        "small_float.h",
    ],
    deps = ["//core/base:dtype"],
)

sw_library(
    name = "scale_rules",
    hdrs = ["scale_rules.h"],
    deps = [
        ":numeric",
        "//core/base:dtype",
    ],
)

sw_library(
    name = "storage_only",
    hdrs = [
        "element_value.h",
        "storage_only.h",
    ],
    deps = [
        ":numeric",
        "//core/base:dtype",
    ],
)

sw_library(
    name = "embedding_row",
    public_hdrs = ["embedding_row.h"],
    deps = [":numeric"],
)

sw_test(
    name = "numeric_test",
    srcs = [
        "block_format_test.cc",
        "mx_block_test.cc",
        "small_float_test.cc",
    ],
    deps = [
        ":numeric",
        "@abseil-cpp//absl/strings",
    ],
)
