load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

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
        "payload.h",
        "ragged_checks.h",
    ],
    cold = True,
    public_hdrs = [
        "group_layout.h",
        "grouped_mx.h",
        "grouped_tensor.h",
        "ragged_mx.h",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/layout",
        "//core/memory",
        "//core/mx",
        "//core/mx/kernels",
        "//core/ops",
        "//core/tensor",
        "@abseil-cpp//absl/container:inlined_vector",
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
