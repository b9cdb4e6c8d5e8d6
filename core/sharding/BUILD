load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "sharding",
    srcs = [
        "cut.cc",
        "local_layout.cc",
        "placement.cc",
        "redistribute.cc",
    ],
    hdrs = ["cut.h"],
    public_hdrs = [
        "local_layout.h",
        "placement.h",
        "redistribute.h",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:status",
        "//core/layout",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "sharding_test",
    srcs = [
        "sharding_test.cc",
        "strided_shard_test.cc",
    ],
    deps = [
        ":sharding",
        "//core/testing:status_matchers",
        "@abseil-cpp//absl/strings",
    ],
)
