load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = ["//:__subpackages__"])

sw_library(
    name = "args",
    hdrs = ["args.h"],
    deps = [
        "//core/base:dtype",
        "//core/numeric",
    ],
)

sw_library(
    name = "attention_args",
    hdrs = ["attention_args.h"],
    deps = [
        "//core/base:dtype",
        "//core/numeric",
    ],
)

sw_library(
    name = "matmul_args",
    hdrs = ["matmul_args.h"],
    deps = [
        "//core/base:dtype",
        "//core/numeric",
    ],
)

sw_library(
    name = "device_args",
    hdrs = ["device_args.h"],
    deps = [
        ":args",
        "//core/base:dtype",
        "//core/numeric",
    ],
)

sw_library(
    name = "embedding_args",
    hdrs = ["embedding_args.h"],
    deps = [
        "//core/base:dtype",
        "//core/numeric",
        "//core/numeric:embedding_row",
    ],
)

sw_library(
    name = "backend",
    hdrs = ["backend.h"],
    deps = [
        ":args",
        ":thread_pool",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    linkopts = ["-pthread"],
    deps = [
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)

sw_test(
    name = "thread_pool_test",
    linkopts = ["-Wl,--wrap=pthread_create"],
    tags = ["threads"],
    deps = [
        ":thread_pool",
    ],
)
