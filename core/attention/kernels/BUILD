load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = ["//core/attention:__subpackages__"])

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
        "backward.cc",
        "blocks.cc",
        "forward.cc",
        "kernels.cc",
        "reference.cc",
    ],
    hdrs = [
        "blocked.h",
        "blocks.h",
        "kernels.h",
        "reference.h",
        "softmax.h",
    ],
    per_target_srcs = ["softmax.cc"],
    deps = [
        ":args",
        "//core/base:checked_int",
        "//core/cpu:cpu_backend",
        "//core/cpu:simd",
        "//core/kernel",
        "//core/kernel:thread_pool",
        "//core/matmul/kernels:panels",
        "//core/ops/kernels:arithmetic_runs",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "kernels_test",
    tags = ["threads"],
    deps = [
        "//core/attention",
        "//core/cpu:cpu_backend",
        "//core/cpu:reference_backend",
        "//core/cpu:targets",
        "//core/ops",
        "//core/testing",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "long_sums_test",
    optimize = True,
    deps = [
        "//core/attention",
        "//core/cpu:cpu_backend",
        "//core/cpu:reference_backend",
        "//core/cpu:targets",
        "//core/matmul",
        "//core/ops",
        "//core/testing",
        "@highway//:hwy",
    ],
)
