load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "mx",
    srcs = [
        "batch.cc",
        "mx.cc",
        "mx_tensor.cc",
        "mx_views.cc",
    ],
    hdrs = ["batch.h"],
    cold = True,
    textual_hdrs = ["//core/ops:mx.h"],
    visibility = layers_above(public = True),
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/base:wide_float",
        "//core/kernel:loop_order",
        "//core/layout",
        "//core/mx/kernels",
        "//core/numeric",
        "//core/ops",
        "//core/ops:mx_header",
        "//core/tensor",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "mx_test",
    srcs = [
        "block_formats_test.cc",
        "mx_test.cc",
    ],
    deps = [
        ":mx",
        "//core/ops",
        "//core/tensor",
        "//core/testing",
        "@abseil-cpp//absl/strings",
    ],
)
