load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/build:defs.bzl", "sw_library")

# //cuda/cudart as a shared library, for `stridewise cuda-check`.

_RUNTIME = "libstridewise_cudart.so"

_NVIDIA_LIBRARIES = [
    "libcuda.so.1",
    "libcudart.so.12",
    "libcudart.so.13",
]

sw_library(
    name = "session",
    hdrs = ["session.h"],
    visibility = ["//tools/cli/cuda_check:__pkg__"],
    deps = [
        "//cuda:counts",
        "//cuda/cudart:settings",
    ],
)

genrule(
    name = "driver_names",
    srcs = [
        "//cuda/cudart:list_names.sh",
        "@stridewise_cuda_toolkit//:driver_header",
    ],
    outs = ["driver_names.inc"],
    cmd = "$(location //cuda/cudart:list_names.sh) calls $(location @stridewise_cuda_toolkit//:driver_header) >$@",
)

sw_library(
    name = "additions",
    srcs = [
        "blas.cc",
        "decompress.cc",
        "driver.cc",
        "session.cc",
    ],
    hdrs = ["driver_names.inc"],
    linkopts = ["-ldl"],
    deps = [
        ":session",
        "//cuda/cudart:runtime",
        "//cuda/interpreter",
        "//cuda/ptx",
        "@lz4",
        "@nlohmann_json//:json",
        "@zstd",
    ],
    alwayslink = True,
)

# With a C++ library of its own, which the program neither sees nor needs to match.
cc_binary(
    name = _RUNTIME,
    linkopts = [
        "-static-libgcc",
        "-static-libstdc++",
        "-Wl,-soname," + _RUNTIME,
        "-Wl,--version-script=$(location exports.lds)",
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        ":additions",
        "//cuda/cudart",
    ],
)

# A program asks libcudart.so.13 for symbols of the version "libcudart.so.13", and the loader
# complains unless it defines that.
[
    genrule(
        name = name + "_version",
        outs = [name + ".lds"],
        cmd = "echo '%s {};' >$@" % name,
    )
    for name in _NVIDIA_LIBRARIES
]

# Each needs the runtime, so that dlsym on its handle finds the calls.
[
    cc_binary(
        name = name,
        additional_linker_inputs = [_RUNTIME],
        linkopts = [
            "-nostdlib",
            "-Wno-unused-command-line-argument",
            "-Wl,-soname," + name,
            "-Wl,--version-script=$(location %s.lds)" % name,
            "-Wl,--no-as-needed",
            "$(location %s)" % _RUNTIME,
        ],
        linkshared = True,
        deps = [name + ".lds"],
    )
    for name in _NVIDIA_LIBRARIES
]

genrule(
    name = "embed",
    srcs = [
        "embed.sh",
        _RUNTIME,
    ] + _NVIDIA_LIBRARIES,
    outs = ["libraries.inc"],
    cmd = "$(location embed.sh) '$(STRIP)' %s >$@" %
          " ".join(["$(location %s)" % name for name in [_RUNTIME] + _NVIDIA_LIBRARIES]),
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
)

sw_library(
    name = "libraries",
    srcs = ["libraries.cc"],
    hdrs = [
        "libraries.h",
        "libraries.inc",
    ],
    visibility = ["//tools/cli/cuda_check:__pkg__"],
)
