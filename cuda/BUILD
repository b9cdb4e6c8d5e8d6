load("//tools/build:defs.bzl", "sw_library")
load("//tools/build:layers.bzl", "layers_above")
load(":nvcc.bzl", "cuda_archs")

package(default_visibility = layers_above())

alias(
    name = "gpu_check",
    actual = "//tools/gpu_check:archive",
)

cuda_archs(
    name = "archs",
    build_setting_default = [
        "80",
        "90",
        "100",
    ],
    visibility = layers_above(public = True),
)

cuda_archs(
    name = "executor_archs",
    build_setting_default = [
        "80",
        "90",
    ],
    visibility = layers_above(public = True),
)

sw_library(
    name = "cuda",
    srcs = ["gpu_kernels.cc"],
    hdrs = ["gpu.h"],
    visibility = layers_above(public = True),
    deps = [
        ":gpu_calls",
        ":graph",
        ":launch",
        "//core/ops",
        "//cuda/kernels",
        "//cuda/kernels:launchers",
        "//cuda/runtime",
        "@abseil-cpp//absl/status:statusor",
    ],
)

# For the Python package, where `stridewise cuda-check` can then take the runtime's place.
sw_library(
    name = "with_shared_runtime",
    srcs = ["gpu_kernels.cc"],
    hdrs = ["gpu.h"],
    deps = [
        ":gpu_calls",
        ":graph",
        ":launch",
        "//core/ops",
        "//cuda/kernels:kernels_with_shared_runtime",
        "//cuda/kernels:launchers",
        "//cuda/runtime",
        "@abseil-cpp//absl/status:statusor",
    ],
)

# Apart from the kernels and CUDA's library, so that a test can stand in for those.
sw_library(
    name = "gpu_calls",
    srcs = ["gpu.cc"],
    hdrs = ["gpu.h"],
    deps = [
        ":graph",
        ":launch",
        "//core/base:status",
        "//core/ops",
        "//cuda/runtime",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@stridewise_cuda_toolkit//:headers",
    ],
)

sw_library(
    name = "executor",
    srcs = ["executor.cc"],
    hdrs = [
        "executor.h",
        "executor_runtime.h",
    ],
    visibility = layers_above(public = True),
    deps = [
        ":counts",
        ":graph",
        ":launch",
        "//core/base:status",
        "//core/ops",
        "//cuda/interpreter",
        "//cuda/kernels:kernels_on_host",
        "//cuda/kernels:launchers",
        "//cuda/ptx",
        "//cuda/runtime",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_library(
    name = "graph",
    srcs = ["graph.cc"],
    hdrs = ["graph.h"],
    deps = [
        "//core/base:status",
        "//core/ops",
        "//cuda/runtime",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sw_library(
    name = "counts",
    hdrs = ["counts.h"],
)

sw_library(
    name = "launch_shape",
    hdrs = ["launch_shape.h"],
)

sw_library(
    name = "launch",
    hdrs = ["launch.h"],
    deps = [
        ":launch_shape",
        "//core/ops",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)
