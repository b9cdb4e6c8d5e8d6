load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = [
    "//core/attention/kernels:__subpackages__",
    "//core/matmul:__subpackages__",
])

sw_library(
    name = "args",
    hdrs = ["args.h"],
    visibility = layers_above(),
    deps = [
        "//core/base:dtype",
        "//core/numeric",
    ],
)

sw_library(
    name = "kernels",
    srcs = [
        "blocked.cc",
        "column_strip.cc",
        "kernels.cc",
        "outer_scales.cc",
        "reference.cc",
    ],
    hdrs = [
        "blocked.h",
        "column_strip.h",
        "float16_square.h",
        "kernels.h",
        "outer_scales.h",
        "paired_columns.h",
        "reference.h",
        "unpacked.h",
        "unpacked-inl.h",
        "weights.h",
    ],
    per_target_srcs = [
        "float16_square.cc",
        "paired_columns.cc",
        "unpacked_pairs.cc",
        "unpacked.cc",
        "weights.cc",
    ],
    deps = [
        ":args",
        ":panels",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/cpu:cpu_backend",
        "//core/cpu:simd",
        "//core/kernel",
        "//core/kernel:reference",
        "//core/kernel:thread_pool",
        "//core/mx/kernels:decode",
        "//core/mx/kernels:reach",
        "//core/mx/kernels:scales",
        "//core/numeric",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status",
        "@highway//:hwy",
    ],
)

# The inner loops of a product, which attention uses too.
sw_library(
    name = "panels",
    hdrs = [
        "dot-inl.h",
        "dot_targets.h",
        "long_sums.h",
        "lookahead.h",
        "pack.h",
        "panel.h",
    ],
    per_target_srcs = [
        "long_sums.cc",
        "pack.cc",
        "panel.cc",
    ],
    deps = [
        ":args",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/cpu:simd",
        "//core/mx/kernels:args",
        "//core/mx/kernels:decode",
        "//core/mx/kernels:scales",
        "//core/numeric",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "kernels_test",
    size = "medium",
    deps = [
        ":kernels",
        "//core/cpu:cpu_backend",
        "//core/cpu:reference_backend",
        "//core/cpu:targets",
        "//core/matmul",
        "//core/ops",
        "//core/testing",
        "@highway//:hwy",
    ],
)
