load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = ["//core/embedding:__subpackages__"])

sw_library(
    name = "args",
    hdrs = ["args.h"],
    visibility = layers_above(),
    deps = [
        "//core/base:dtype",
        "//core/numeric",
        "//core/numeric:embedding_row",
    ],
)

sw_library(
    name = "kernels",
    srcs = [
        "kernels.cc",
        "reference.cc",
    ],
    hdrs = [
        "kernels.h",
        "reference.h",
        "vector.h",
    ],
    # GCC would fuse a weighted bias into its sum, and change the last bit.
    copts = ["-ffp-contract=off"],
    per_target_srcs = [
        "lookup.cc",
        "quantize.cc",
    ],
    deps = [
        ":args",
        "//core/base:checked_int",
        "//core/cpu:cpu_backend",
        "//core/cpu:simd",
        "//core/cpu:tiling",
        "//core/kernel",
        "//core/kernel:reference",
        "//core/kernel:thread_pool",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "kernels_test",
    deps = [
        "//core/embedding",
        "//core/ops",
        "//core/testing",
        "//core/testing:matches_reference",
        "@abseil-cpp//absl/strings",
    ],
)
