load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tools/build:defs.bzl", "UNOPTIMISED", "sw_library", "sw_test")

sw_library(
    name = "layer",
    srcs = ["layer.cc"],
    hdrs = ["layer.h"],
    cold = True,
    deps = [
        "//core",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

# Programs that check their own results: `bazel run` and `bazel test` both take them.
cc_test(
    name = "train",
    size = "small",
    srcs = ["train.cc"],
    copts = UNOPTIMISED,
    deps = [":layer"],
)

cc_test(
    name = "train_on_device",
    size = "small",
    srcs = ["train_on_device.cc"],
    copts = UNOPTIMISED,
    deps = [
        ":layer",
        "//cuda",
        "//cuda:executor",
    ],
)

sw_test(
    name = "step_test",
    linkopts = ["-Wl,--wrap=cudaHostAlloc,--wrap=cudaStreamSynchronize"],
    deps = [
        ":layer",
        "//core/testing",
        "//cuda:gpu_calls",
        "//cuda/tests:emulated_gpu",
        "@stridewise_cuda_toolkit//:headers",
    ],
)
