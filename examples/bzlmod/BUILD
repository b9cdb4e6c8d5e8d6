load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("@stridewise//cuda:defs.bzl", "cuda_library")
load("@stridewise//proptest:layouts.bzl", "sw_layout_check")

cc_binary(
    name = "main",
    srcs = ["main.cc"],
    deps = [
        "//core:tensor",
        "@abseil-cpp//absl/status",
        "@stridewise//core",
    ],
)

cc_binary(
    name = "views",
    srcs = ["views.cc"],
    deps = [
        "@abseil-cpp//absl/status:statusor",
        "@stridewise//core/base:status",
        "@stridewise//core/tensor",
    ],
)

cc_library(
    name = "rms_norm",
    hdrs = ["rms_norm.h"],
)

# Makes rms_norm_layouts_test and rms_norm_layouts_fuzzer.
sw_layout_check(
    name = "rms_norm_layouts",
    srcs = ["rms_norm_layouts.cc"],
    deps = [":rms_norm"],
)

# Makes :square for a GPU, which is skipped without a CUDA Toolkit, and :square_on_host.
cuda_library(
    name = "square",
    srcs = ["square.cu"],
)

cc_binary(
    name = "on_gpu",
    srcs = ["on_device.cc"],
    local_defines = ["ON_GPU"],
    deps = [
        ":square",
        "@stridewise//core",
        "@stridewise//cuda",
    ],
)

cc_binary(
    name = "on_executor",
    srcs = ["on_device.cc"],
    deps = [
        ":square_on_host",
        "@stridewise//core",
        "@stridewise//cuda:executor",
    ],
)
