load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "data_type",
    hdrs = ["data_type.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//core/base:dtype",
        "//core/memory",
        "@dlpack",
    ],
)

sw_library(
    name = "dlpack",
    srcs = [
        "export.cc",
        "import.cc",
    ],
    public_hdrs = ["dlpack.h"],
    deps = [
        ":data_type",
        "//core/base:checked_int",
        "//core/base:status",
        "//core/layout",
        "//core/memory",
        "//core/tensor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
        "@dlpack",
    ],
)

sw_test(
    name = "dlpack_test",
    deps = [
        ":dlpack",
        "//core/ops",
        "//core/testing",
        "@dlpack",
    ],
)
