load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = ["//:__subpackages__"])

_PUBLIC_HEADERS = [
    "gpu_rules.h",
    "grouped_mm.h",
    "matmul.h",
    "operand.h",
]

filegroup(
    name = "public_headers",
    srcs = _PUBLIC_HEADERS,
)

sw_library(
    name = "matmul",
    srcs = [
        "gpu_rules.cc",
        "grouped_mm.cc",
        "grouped_mm_offsets.cc",
        "matmul.cc",
        "products.cc",
        "scaled_mm.cc",
    ],
    hdrs = _PUBLIC_HEADERS + ["products.h"],
    cold = True,
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/base:wide_float",
        "//core/grouped",
        "//core/kernel:matmul_args",
        "//core/layout",
        "//core/memory",
        "//core/ops",
        "//core/tensor",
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
