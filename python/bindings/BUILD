load("//tools/build:defs.bzl", "sw_binary", "sw_library")

# These need an interpreter (see //python:nanobind.bzl), so wildcards leave them out.
#
# Each source in this folder binds one part of the module. What they share is in:
#   convert/  Python objects to and from the library's values
#   interop/  memory that is shared with PyTorch, NumPy and other DLPack libraries
#   layouts/  the layout checker's front end, for stridewise.testing
#   runtime/  errors, the GIL, the garbage collector, and calls from and into Python

exports_files(["exports.lds"])

sw_library(
    name = "gpu_calls",
    srcs = ["runtime/gpu_calls.cc"],
    hdrs = ["runtime/gpu_calls.h"],
    local_defines = select({
        "@stridewise_cuda_toolkit//:found": ["STRIDEWISE_WITH_CUDA"],
        "//conditions:default": [],
    }),
    tags = ["manual"],
    deps = [
        "//core/base:status",
        "//core/ops",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ] + select({
        "@stridewise_cuda_toolkit//:found": ["//cuda:with_shared_runtime"],
        "//conditions:default": [],
    }),
)

sw_library(
    name = "bindings",
    srcs = glob(
        ["**/*.cc"],
        exclude = ["runtime/gpu_calls.cc"],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = ["runtime/gpu_calls.h"],
    ),
    copts = [
        "-Os",
        "-fno-strict-aliasing",
        "-fvisibility=hidden",
    ],
    linkopts = ["-ldl"],
    precompiled = "python",
    tags = ["manual"],
    deps = [
        ":gpu_calls",
        "//core/attention",
        "//core/attention:plan",
        "//core/autograd",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/checkpoint",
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
        "//core/memory",
        "//core/mx",
        "//core/numeric",
        "//core/numeric:storage_only",
        "//core/ops",
        "//core/safetensors",
        "//core/sharding",
        "//core/tensor",
        "//proptest/layouts:engine",
        "//proptest/layouts:json",
        "//proptest/layouts:types",
        "//proptest/layouts/cases",
        "//proptest/layouts/examples",
        "//proptest/layouts/judge",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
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
