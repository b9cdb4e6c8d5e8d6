load("@rules_cc//cc:defs.bzl", "cc_library")
load("//cuda:nvcc.bzl", "gpu_library", "ptx_library")
load("//tools/build:defs.bzl", "sw_library")

package(default_visibility = ["//cuda:__subpackages__"])

# The kernel arguments of every feature, and the numerics. nvcc can read these headers, since none
# includes Abseil.
_CORE = [
    "//core/attention/kernels:args",
    "//core/base:dtype",
    "//core/embedding/kernels:args",
    "//core/matmul/kernels:args",
    "//core/mx/kernels:args",
    "//core/numeric",
    "//core/numeric:scale_rules",
    "//core/numeric:storage_only",
    "//core/ops/kernels:args",
]

sw_library(
    name = "function",
    hdrs = [
        "ends.h",
        "function.h",
        "walk.h",
    ],
    deps = ["//core/base:dtype"],
)

# What the host's half and the device's half of each kernel share.
sw_library(
    name = "params",
    hdrs = glob(["*/*.h"]),
    deps = _CORE + [":function"],
)

sw_library(
    name = "launchers",
    srcs = glob(["*/launch.cc"]),
    hdrs = ["all_kernels.h"],
    cold = True,
    visibility = [
        "//cuda:__subpackages__",
        "//tools/gpu_check:__pkg__",
    ],
    deps = _CORE + [
        ":params",
        "//core/base:checked_int",
        "//core/base:status",
        "//cuda/runtime",
    ],
)

sw_library(
    name = "device_code",
    hdrs = glob(["**/*.cuh"]),
    deps = _CORE + [
        ":function",
        ":params",
        "@cutlass",
    ],
)

_FLAGS = [
    # Results must have the reference's bits, so only an explicit fmaf is fused.
    "-fmad=false",
    "-Werror=all-warnings",
    # The registry's CUTLASS is not a system header, and a new clang warns of it.
    "-Xcompiler=-Wno-deprecated",
]

gpu_library(
    name = "kernels",
    srcs = glob(["*/*.cu"]),
    nvcc_flags = _FLAGS,
    deps = [":device_code"],
)

cc_library(
    name = "kernels_with_shared_runtime",
    srcs = [":kernels_objects"],
    linkstatic = True,
    deps = ["@stridewise_cuda_toolkit//:shared_runtime"],
)

# A program may use a GPU and the executor both, so this build calls CUDA's runtime by other names.
ptx_library(
    name = "kernels_on_host",
    srcs = glob(["*/*.cu"]),
    nvcc_flags = _FLAGS + ["-DSTRIDEWISE_FOR_EXECUTOR"] + [
        "-Xcompiler=-D__cuda%s=stridewise_%s" % (call, call)
        for call in [
            "GetKernel",
            "InitModule",
            "LaunchKernel",
            "PopCallConfiguration",
            "RegisterFatBinary",
            "RegisterFatBinaryEnd",
            "RegisterFunction",
            "RegisterVar",
            "UnregisterFatBinary",
        ]
    ],
    runtime = ":registration",
    deps = [":device_code"],
)

sw_library(
    name = "registration",
    srcs = ["registration.cc"],
    deps = ["//cuda/interpreter"],
)
