load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "sharding",
    srcs = [
        "local_layout.cc",
        "placement.cc",
        "redistribute.cc",
    ],
    public_hdrs = [
        "local_layout.h",
        "placement.h",
        "redistribute.h",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:status",
        "//core/layout",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "sharding_test",
    deps = [
        ":sharding",
        "//core/testing:status_matchers",
        "@abseil-cpp//absl/strings",
    ],
)
