load("//tools/build:defs.bzl", "sw_binary", "sw_library")

# These need an interpreter (see //python:nanobind.bzl), so wildcards leave them out.

sw_library(
    name = "bindings",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = [
        "-Os",
        "-fno-strict-aliasing",
        "-fvisibility=hidden",
    ],
    precompiled = "python",
    tags = ["manual"],
    deps = [
        "//core/attention",
        "//core/attention:plan",
        "//core/autograd",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/cost",
        "//core/cost:device",
        "//core/cost:profile_json",
        "//core/cpu:targets",
        "//core/dlpack",
        "//core/embedding",
        "//core/flatten",
        "//core/flatten:buckets",
        "//core/grouped",
        "//core/layout",
        "//core/matmul",
        "//core/numeric",
        "//core/ops",
        "//core/safetensors",
        "//core/sharding",
        "//core/tensor",
        "//proptest/layouts:engine",
        "//proptest/layouts:json",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
        "@dlpack",
        "@nanobind",
    ],
    alwayslink = True,
)

sw_binary(
    name = "_core.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = ["-Wl,--version-script=$(location exports.lds)"],
    linkshared = True,
    tags = ["manual"],
    deps = [":bindings"],
)
