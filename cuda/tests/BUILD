load("//cuda:defs.bzl", "cuda_library")
load("//tools/build:defs.bzl", "sw_library", "sw_test")

cuda_library(
    name = "samples",
    srcs = glob(["*_samples.cu"]),
    deps = [":samples_h"],
)

sw_library(
    name = "samples_h",
    hdrs = ["samples.h"],
)

sw_library(
    name = "device_fixture",
    testonly = True,
    hdrs = ["device_fixture.h"],
    deps = [
        "//core",
        "//core/testing",
        "//cuda:executor",
        "@googletest//:gtest",
    ],
)

sw_test(
    name = "checks_test",
    size = "medium",
    tags = ["threads"],
    deps = [
        ":samples_h",
        ":samples_on_host",
        "//cuda/interpreter",
    ],
)

sw_test(
    name = "executor_test",
    deps = [
        ":samples_h",
        ":samples_on_host",
        "//core/base:status",
        "//core/ops",
        "//core/tensor",
        "//core/testing",
        "//cuda:executor",
    ],
)

sw_test(
    name = "device_test",
    size = "medium",
    srcs = [
        "device_test.cc",
        "kernels_test.cc",
        "matmul_test.cc",
    ],
    tags = ["threads"],
    deps = [
        ":device_fixture",
        "//core",
        "//core/dlpack",
        "//core/testing",
        "//cuda:executor",
    ],
)

sw_test(
    name = "counts_test",
    deps = [
        "//core",
        "//core/testing",
        "//cuda:counts",
        "//cuda:executor",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sw_library(
    name = "emulated_gpu",
    testonly = True,
    srcs = ["emulated_gpu.cc"],
    visibility = ["//examples/expert_layer:__pkg__"],
    deps = [
        "//cuda:executor",
        "//cuda/cudart",
        "//cuda/kernels:launchers",
        "//cuda/runtime",
    ],
    alwayslink = True,
)

sw_test(
    name = "graph_test",
    deps = [
        ":emulated_gpu",
        "//core",
        "//core/testing",
        "//cuda:executor",
        "//cuda:gpu_calls",
        "@stridewise_cuda_toolkit//:headers",
    ],
)

sw_test(
    name = "gpu_test",
    deps = [
        "//core/testing:status_matchers",
        "//cuda",
    ],
)

sw_test(
    name = "fake_runtime_test",
    deps = [
        "//core/base:status",
        "//core/ops",
        "//core/testing",
        "//cuda:gpu_calls",
        "//cuda/kernels:launchers",
        "//cuda/kernels:params",
        "//cuda/runtime",
        "@stridewise_cuda_toolkit//:headers",
    ],
)

sw_test(
    name = "compiler_output_test",
    data = ["//cuda/kernels:kernels_reports"],
    env = {"REPORTS": "$(rootpaths //cuda/kernels:kernels_reports)"},
    deps = ["@abseil-cpp//absl/strings"],
)
