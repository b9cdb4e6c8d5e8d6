load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "matmul",
    srcs = [
        "gpu_rules.cc",
        "grouped_mm.cc",
        "grouped_mm_offsets.cc",
        "matmul.cc",
        "products.cc",
        "ragged_side.cc",
        "scaled_mm.cc",
    ],
    hdrs = [
        "products.h",
        "ragged_side.h",
    ],
    cold = True,
    public_hdrs = [
        "gpu_rules.h",
        "grouped_mm.h",
        "matmul.h",
        "operand.h",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/base:wide_float",
        "//core/grouped",
        "//core/layout",
        "//core/matmul/kernels",
        "//core/matmul/kernels:args",
        "//core/memory",
        "//core/mx",
        "//core/ops",
        "//core/tensor",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sw_test(
    name = "matmul_test",
    deps = [
        ":matmul",
        "//core/ops",
        "//core/testing",
    ],
)
