load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = ["//:__subpackages__"])

filegroup(
    name = "public_headers",
    srcs = [
        "group_layout.h",
        "grouped_mx.h",
        "grouped_tensor.h",
        "ragged_mx.h",
    ],
)

sw_library(
    name = "grouped",
    srcs = [
        "group_layout.cc",
        "grouped_mx.cc",
        "grouped_tensor.cc",
        "ragged_mx.cc",
        "release.cc",
    ],
    hdrs = [
        "group_layout.h",
        "grouped_mx.h",
        "grouped_tensor.h",
        "payload.h",
        "ragged_mx.h",
    ],
    cold = True,
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/kernel:device_args",
        "//core/layout",
        "//core/memory",
        "//core/ops",
        "//core/tensor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "grouped_test",
    deps = [
        ":grouped",
        "//core/ops",
        "//core/testing",
        "//core/testing:counting_allocator",
    ],
)
