load("//tools/build:defs.bzl", "sw_library")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = [":__subpackages__"])

exports_files(
    ["list_names.sh"],
    visibility = [":__subpackages__"],
)

# Takes the place of CUDA's runtime library.
sw_library(
    name = "cudart",
    srcs = [
        "allocations.cc",
        "arrays.cc",
        "capture.cc",
        "copies.cc",
        "device/calls.cc",
        "device/grid_streams.cc",
        "device/transfers.cc",
        "devices.cc",
        "errors.cc",
        "findings.cc",
        "graphs.cc",
        "kernels.cc",
        "libraries.cc",
        "per_thread.cc",
        "pools.cc",
        "properties.cc",
        "refused.cc",
        "registration.cc",
        "streams.cc",
        "textures.cc",
        "versions.cc",
    ],
    hdrs = [
        "allocations.h",
        "arrays.h",
        "call_names.inc",
        "capture.h",
        "copies.h",
        "device/calls.h",
        "device/grid_streams.h",
        "device/transfers.h",
        "devices.h",
        "error_names.inc",
        "graphs.h",
        "kernels.h",
        "properties.h",
        "streams.h",
        "textures.h",
    ],
    cold = True,
    public_hdrs = ["findings.h"],
    textual_hdrs = ["@stridewise_cuda_toolkit//:header_files"],
    deps = [
        ":queue",
        ":runtime",
        ":settings",
        "//cuda/interpreter",
        "@stridewise_cuda_toolkit//:headers",
    ],
    # Or else the linker might be content with a refusal, and never reach the call itself.
    alwayslink = True,
)

sw_library(
    name = "runtime",
    srcs = ["runtime.cc"],
    hdrs = [
        "observer.h",
        "runtime.h",
    ],
    cold = True,
    linkopts = ["-pthread"],
    deps = [
        ":queue",
        ":settings",
        "//cuda:counts",
        "//cuda/interpreter",
        "//cuda/ptx",
        "@stridewise_cuda_toolkit//:headers",
    ],
)

sw_library(
    name = "queue",
    srcs = ["queue.cc"],
    hdrs = ["queue.h"],
    visibility = layers_above(),
)

sw_library(
    name = "settings",
    hdrs = ["settings.h"],
    visibility = layers_above(),
    deps = ["//cuda/interpreter"],
)

[
    genrule(
        name = kind + "_names",
        srcs = [
            "list_names.sh",
            "@stridewise_cuda_toolkit//:runtime_headers",
        ],
        outs = [kind + "_names.inc"],
        cmd = "$(location list_names.sh) %ss $(locations @stridewise_cuda_toolkit//:runtime_headers) >$@" % kind,
    )
    for kind in [
        "call",
        "error",
    ]
]
