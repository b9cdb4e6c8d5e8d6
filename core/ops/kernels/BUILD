load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = [
    "//core/attention/kernels:__subpackages__",
    "//core/distributed:__subpackages__",
    "//core/flatten:__subpackages__",
    "//core/matmul/kernels:__subpackages__",
    "//core/ops:__subpackages__",
])

sw_library(
    name = "args",
    hdrs = ["args.h"],
    visibility = layers_above(),
    deps = [
        "//core/base:dtype",
        "//core/kernel:loop",
    ],
)

sw_library(
    name = "kernels",
    srcs = [
        "arithmetic.cc",
        "copy.cc",
        "kernels.cc",
        "permutation.cc",
        "reference.cc",
    ],
    hdrs = [
        "arithmetic.h",
        "copy.h",
        "kernels.h",
        "line_writer-inl.h",
        "permutation.h",
        "permute.h",
        "reference.h",
        "short_runs.h",
    ],
    per_target_srcs = [
        "permute.cc",
        "short_runs.cc",
    ],
    deps = [
        ":args",
        ":arithmetic_runs",
        "//core/base:checked_int",
        "//core/cpu:cpu_backend",
        "//core/cpu:simd",
        "//core/cpu:tiling",
        "//core/kernel",
        "//core/kernel:per_thread",
        "//core/kernel:reference",
        "//core/kernel:thread_pool",
        "//core/numeric",
        "//core/numeric:storage_only",
        "@abseil-cpp//absl/types:span",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "arithmetic_runs",
    hdrs = ["arithmetic_runs.h"],
    per_target_srcs = ["arithmetic_runs.cc"],
    deps = [
        ":args",
        "//core/base:dtype",
        "//core/cpu:simd",
        "//core/numeric",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "kernels_test",
    size = "medium",
    optimize = True,
    deps = [
        "//core/ops",
        "//core/testing",
        "//core/testing:matches_reference",
        "@abseil-cpp//absl/strings",
    ],
)
