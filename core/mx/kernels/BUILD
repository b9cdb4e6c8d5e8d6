load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = [
    "//core/grouped:__subpackages__",
    "//core/matmul/kernels:__subpackages__",
    "//core/mx:__subpackages__",
    "//tools/cli:__subpackages__",
])

sw_library(
    name = "args",
    hdrs = ["args.h"],
    visibility = layers_above(),
    deps = [
        "//core/base:dtype",
        "//core/kernel:loop",
        "//core/numeric",
    ],
)

sw_library(
    name = "reach",
    hdrs = ["reach.h"],
    deps = [
        "//core/kernel",
        "//core/numeric",
    ],
)

sw_library(
    name = "kernels",
    srcs = [
        "blocks.cc",
        "kernels.cc",
        "matrices.cc",
        "reference.cc",
        "requantize_blocks.cc",
        "rows.cc",
        "turned.cc",
    ],
    hdrs = [
        "block_tiles.h",
        "blocks.h",
        "encode-inl.h",
        "kernels.h",
        "matrices.h",
        "maxima-inl.h",
        "reference.h",
        "requantize_blocks.h",
        "rows.h",
        "runs.h",
        "strips.h",
        "turned.h",
    ],
    per_target_srcs = [
        "block_decode.cc",
        "block_encode.cc",
        "block_maxima.cc",
        "block_scales.cc",
        "dequantize.cc",
        "quantize.cc",
        "requantize.cc",
    ],
    deps = [
        ":args",
        ":decode",
        ":reach",
        ":scales",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/cpu:cpu_backend",
        "//core/cpu:simd",
        "//core/cpu:tiling",
        "//core/kernel",
        "//core/kernel:per_thread",
        "//core/kernel:reference",
        "//core/kernel:thread_pool",
        "//core/numeric",
        "//core/numeric:scale_rules",
        "@abseil-cpp//absl/status",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "scales",
    srcs = ["scales.cc"],
    hdrs = ["scales.h"],
    deps = [
        ":args",
        "//core/base:dtype",
        "//core/cpu:simd",
        "//core/cpu:tiling",
        "//core/numeric",
    ],
)

sw_library(
    name = "decode",
    hdrs = [
        "decode-inl.h",
        "e2m1-inl.h",
        "factors-inl.h",
    ],
    deps = [
        "//core/cpu:simd",
        "//core/numeric",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "kernels_test",
    size = "large",
    optimize = True,
    deps = [
        ":kernels",
        "//core/mx",
        "//core/ops",
        "//core/testing",
        "//core/testing:matches_reference",
        "@abseil-cpp//absl/strings",
    ],
)
