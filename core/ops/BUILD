load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = ["//:__subpackages__"])

filegroup(
    name = "public_headers",
    srcs = [
        "arithmetic.h",
        "cat.h",
        "context.h",
        "copy.h",
        "create.h",
        "mx.h",
        "pad.h",
        "transfer.h",
    ],
)

sw_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/kernel:args",
        "//core/layout",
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
        "mx.cc",
        "mx_batch.cc",
        "mx_tensor.cc",
        "pad.cc",
        "transfer.cc",
        "unbroadcast.cc",
    ],
    hdrs = [
        "arithmetic.h",
        "cat.h",
        "context.h",
        "copy.h",
        "create.h",
        "mx.h",
        "mx_batch.h",
        "pad.h",
        "transfer.h",
        "unbroadcast.h",
    ],
    deps = [
        ":plan",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/base:wide_float",
        "//core/cpu:cpu_backend",
        "//core/kernel:args",
        "//core/kernel:backend",
        "//core/kernel:device_args",
        "//core/kernel:thread_pool",
        "//core/layout",
        "//core/memory",
        "//core/numeric",
        "//core/tensor",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "ops_test",
    srcs = [
        "arithmetic_test.cc",
        "copy_test.cc",
        "create_test.cc",
        "mx_test.cc",
    ],
    deps = [
        ":ops",
        ":plan",
        "//core/tensor",
        "//core/testing",
        "//core/testing:counting_allocator",
    ],
)
