load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = ["//:__subpackages__"])

_PUBLIC_HEADERS = [
    "convert.h",
    "embedding_layout.h",
    "embedding_tables.h",
    "lookup.h",
]

filegroup(
    name = "public_headers",
    srcs = _PUBLIC_HEADERS,
)

sw_library(
    name = "embedding",
    srcs = [
        "convert.cc",
        "embedding_layout.cc",
        "embedding_tables.cc",
        "format_record.cc",
        "lookup.cc",
    ],
    hdrs = _PUBLIC_HEADERS + [
        "format_record.h",
        "rows.h",
    ],
    cold = True,
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/base:wide_float",
        "//core/kernel:embedding_args",
        "//core/layout",
        "//core/numeric:embedding_row",
        "//core/ops",
        "//core/tensor",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "embedding_test",
    deps = [
        ":embedding",
        "//core/base:status",
        "//core/cpu:cpu_backend",
        "//core/ops",
        "//core/safetensors",
        "//core/tensor",
        "//core/testing",
        "//core/testing:counting_allocator",
        "//core/testing:scratch_folder",
        "@abseil-cpp//absl/strings",
    ],
)
