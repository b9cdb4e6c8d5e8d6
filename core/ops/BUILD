load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    deps = [
        "//core/base:dtype",
        "//core/kernel:loop_order",
        "//core/layout",
        "//core/ops/kernels:args",
    ],
)

sw_library(
    name = "type_checks",
    hdrs = ["type_checks.h"],
    deps = [
        "//core/base:dtype",
        "//core/base:status",
        "//core/numeric:storage_only",
        "@abseil-cpp//absl/status",
    ],
)

sw_library(
    name = "ops",
    srcs = [
        "arithmetic.cc",
        "cat.cc",
        "context.cc",
        "copy.cc",
        "create.cc",
        "pad.cc",
        "scalar_element.cc",
        "transfer.cc",
        "unbroadcast.cc",
    ],
    hdrs = [
        "scalar_element.h",
        "unbroadcast.h",
    ],
    public_hdrs = [
        "arithmetic.h",
        "cat.h",
        "context.h",
        "copy.h",
        "create.h",
        "pad.h",
        "transfer.h",
    ],
    deps = [
        ":plan",
        ":type_checks",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/cpu:cpu_backend",
        "//core/kernel",
        "//core/kernel:thread_pool",
        "//core/layout",
        "//core/memory",
        "//core/numeric",
        "//core/numeric:storage_only",
        "//core/ops/kernels",
        "//core/tensor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

# //core/mx implements it, and is the target to depend on.
sw_library(
    name = "mx_header",
    hdrs = ["mx.h"],
    visibility = ["//core/mx:__pkg__"],
    deps = [
        ":ops",
        "//core/base:dtype",
        "//core/layout",
        "//core/numeric",
        "//core/tensor",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

exports_files(
    ["mx.h"],
    visibility = [
        "//core:__pkg__",
        "//core/mx:__pkg__",
    ],
)

sw_test(
    name = "ops_test",
    srcs = [
        "arithmetic_test.cc",
        "copy_test.cc",
        "create_test.cc",
        "storage_only_test.cc",
    ],
    deps = [
        ":ops",
        ":plan",
        "//core/tensor",
        "//core/testing",
        "//core/testing:counting_allocator",
    ],
)
