load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "layout",
    srcs = [
        "alignment.cc",
        "builder.cc",
        "dim_order.cc",
        "layout.cc",
        "overlap.cc",
        "reshape.cc",
        "transforms.cc",
    ],
    hdrs = ["builder.h"],
    public_hdrs = [
        "alignment.h",
        "dim_order.h",
        "layout.h",
        "overlap.h",
        "transforms.h",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:status",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "layout_test",
    srcs = [
        "layout_test.cc",
        "transforms_test.cc",
    ],
    deps = [
        ":layout",
        "//core/testing:status_matchers",
    ],
)
