load("//tools/build:defs.bzl", "sw_library")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "runtime",
    srcs = [
        "backend.cc",
        "queue.cc",
    ],
    hdrs = [
        "backend.h",
        "kernel_table.h",
        "launcher.h",
        "queue.h",
        "runtime.h",
    ],
    deps = [
        "//core/base:dtype",
        "//core/base:status",
        "//core/kernel",
        "//core/kernel:loop",
        "//core/memory",
        "//core/ops",
        "//cuda:launch",
        "//cuda/kernels:function",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)
