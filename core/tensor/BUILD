load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "tensor",
    srcs = [
        "print.cc",
        "tensor.cc",
        "views.cc",
    ],
    hdrs = ["addresses.h"],
    public_hdrs = [
        "access.h",
        "print.h",
        "tensor.h",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/layout",
        "//core/memory",
        "//core/numeric",
        "//core/numeric:storage_only",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "tensor_test",
    tags = ["threads"],
    deps = [
        ":tensor",
        "//core/testing",
    ],
)

sw_test(
    name = "allocation_test",
    deps = [
        "//core/layout",
        "//core/testing",
        "//core/testing:counting_new",
    ],
)
