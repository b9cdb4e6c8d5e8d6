load("//tools/build:defs.bzl", "sw_binary", "sw_library")

sw_binary(
    name = "bench",
    srcs = ["main.cc"],
    deps = [
        ":suites",
        "//core/cpu:targets",
        "@google_benchmark//:benchmark",
    ],
)

sw_library(
    name = "suites",
    srcs = [
        "attention.cc",
        "bandwidth.cc",
        "embedding.cc",
        "kernels.cc",
        "matmul.cc",
        "mx_forms.cc",
        "scaling.cc",
        "views.cc",
    ],
    hdrs = [
        "bandwidth.h",
        "suites.h",
    ],
    deps = [
        "//core/attention",
        "//core/autograd",
        "//core/embedding",
        "//core/flatten",
        "//core/flatten:buckets",
        "//core/grouped",
        "//core/matmul",
        "//core/mx",
        "//core/ops",
        "//core/safetensors",
        "//core/tensor",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@google_benchmark//:benchmark",
    ],
)

sw_library(
    name = "drawn_calls",
    srcs = ["drawn_calls.cc"],
    hdrs = [
        "aten_workloads.h",
        "drawn_calls.h",
    ],
    deps = [
        "//core/matmul",
        "//core/ops",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/strings",
    ],
)

# See vs_aten.sh.
sw_binary(
    name = "vs_aten",
    srcs = ["vs_aten.cc"],
    linkopts = ["-ldl"],
    deps = [
        ":drawn_calls",
        "//core/flatten",
        "//core/flatten:buckets",
        "//core/ops",
        "//core/tensor",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)
