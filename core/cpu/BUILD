load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = ["//:__subpackages__"])

filegroup(
    name = "public_headers",
    srcs = [
        "cpu_backend.h",
        "reference_backend.h",
    ],
)

sw_library(
    name = "reference_backend",
    srcs = ["reference_backend.cc"],
    hdrs = ["reference_backend.h"],
    deps = [
        ":reference_attention",
        "//core/kernel:backend",
        "//core/kernel:embedding_args",
        "//core/kernel:matmul_args",
        "//core/numeric",
    ],
)

sw_library(
    name = "reference_attention",
    srcs = ["reference_attention.cc"],
    hdrs = ["reference_attention.h"],
    visibility = ["//visibility:private"],
    deps = ["//core/kernel:attention_args"],
)

sw_library(
    name = "cpu_backend",
    srcs = [
        "arithmetic.cc",
        "attention.cc",
        "attention_backward.cc",
        "copy.cc",
        "cpu_backend.cc",
        "matmul.cc",
        "mx_matrices.cc",
    ],
    hdrs = [
        "arithmetic.h",
        "attention.h",
        "copy.h",
        "cpu_backend.h",
        "matmul.h",
        "mx_matrices.h",
        "staging.h",
        "tiling.h",
    ],
    deps = [
        ":arithmetic_simd",
        ":attention_blocks",
        ":embedding_simd",
        ":long_sums",
        ":matmul_simd",
        ":permute",
        ":short_runs",
        ":simd",
        ":tasks",
        "//core/base:checked_int",
        "//core/kernel:args",
        "//core/kernel:attention_args",
        "//core/kernel:backend",
        "//core/kernel:matmul_args",
        "//core/kernel:thread_pool",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "arithmetic_simd",
    srcs = ["arithmetic_runs.cc"],
    hdrs = ["arithmetic_runs.h"],
    textual_hdrs = ["arithmetic_runs.cc"],
    visibility = ["//visibility:private"],
    deps = [
        ":simd",
        "//core/base:dtype",
        "//core/kernel:args",
        "//core/numeric",
        "@highway//:hwy",
    ],
)

_PER_TARGET_SOURCES = [
    "convert.cc",
    "move.cc",
    "mx_dequantize.cc",
    "mx_quantize.cc",
]

sw_library(
    name = "simd",
    srcs = _PER_TARGET_SOURCES + [
        "convert_builtin.cc",
        "processor.cc",
    ],
    hdrs = [
        "bytes-inl.h",
        "channels-inl.h",
        "convert.h",
        "e2m1-inl.h",
        "move.h",
        "mx.h",
        "mx_decode-inl.h",
        "mx_encode-inl.h",
        "processor.h",
        "simd_targets.h",
        "small_float-inl.h",
        "tile.h",
        "transpose-inl.h",
    ],
    # These programs run where they are built, so they leave out the kernels that could not run there.
    defines = select({
        "//tools/build:sanitized_without_avx512": ["HWY_BROKEN_TARGETS=0x1FF"],  # All above AVX2.
        "//conditions:default": [],
    }),
    textual_hdrs = _PER_TARGET_SOURCES,
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//core/base:dtype",
        "//core/numeric",
        "@highway//:hwy",
    ],
)

_PER_TARGET_MATMUL_SOURCES = [
    "matmul_pack.cc",
    "matmul_panel.cc",
    "matmul_weights.cc",
]

sw_library(
    name = "matmul_simd",
    srcs = _PER_TARGET_MATMUL_SOURCES,
    hdrs = [
        "lookahead.h",
        "matmul_pack.h",
        "matmul_panel.h",
        "matmul_weights.h",
    ],
    textual_hdrs = _PER_TARGET_MATMUL_SOURCES,
    visibility = ["//visibility:private"],
    deps = [
        ":simd",
        "//core/kernel:matmul_args",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "long_sums",
    srcs = ["long_sums.cc"],
    hdrs = ["long_sums.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":arithmetic_simd",
        ":matmul_simd",
        ":simd",
        "//core/base:dtype",
        "//core/numeric",
    ],
)

_PER_TARGET_EMBEDDING_SOURCES = [
    "embedding_lookup.cc",
    "embedding_quantize.cc",
]

sw_library(
    name = "embedding_simd",
    srcs = _PER_TARGET_EMBEDDING_SOURCES,
    hdrs = ["embedding.h"],
    # GCC would fuse a weighted bias into its sum, and change the last bit.
    copts = ["-ffp-contract=off"],
    textual_hdrs = _PER_TARGET_EMBEDDING_SOURCES,
    visibility = ["//visibility:private"],
    deps = [
        ":simd",
        ":tasks",
        "//core/base:checked_int",
        "//core/kernel:embedding_args",
        "//core/kernel:thread_pool",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "attention_blocks",
    srcs = [
        "attention_blocks.cc",
        "attention_softmax.cc",
    ],
    hdrs = [
        "attention_blocks.h",
        "attention_softmax.h",
    ],
    textual_hdrs = ["attention_softmax.cc"],
    visibility = ["//visibility:private"],
    deps = [
        ":long_sums",
        ":matmul_simd",
        ":simd",
        "//core/base:checked_int",
        "//core/kernel:attention_args",
        "//core/kernel:thread_pool",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "permute",
    srcs = [
        "permutation.cc",
        "permute.cc",
    ],
    hdrs = [
        "line_writer-inl.h",
        "permutation.h",
        "permute.h",
    ],
    textual_hdrs = ["permute.cc"],
    visibility = ["//visibility:private"],
    deps = [
        ":simd",
        "//core/base:checked_int",
        "//core/kernel:args",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "short_runs",
    srcs = ["short_runs.cc"],
    hdrs = ["short_runs.h"],
    textual_hdrs = ["short_runs.cc"],
    visibility = ["//visibility:private"],
    deps = [
        ":simd",
        "//core/kernel:args",
        "@abseil-cpp//absl/types:span",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "tasks",
    hdrs = ["tasks.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//core/base:checked_int",
        "//core/kernel:thread_pool",
    ],
)

sw_library(
    name = "targets",
    srcs = ["targets.cc"],
    hdrs = ["targets.h"],
    deps = [
        ":simd",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "cpu_backend_test",
    size = "large",
    optimize = True,
    deps = [
        ":cpu_backend",
        ":reference_backend",
        ":targets",
        "//core/embedding",
        "//core/ops",
        "//core/testing",
        "@abseil-cpp//absl/strings",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "attention_test",
    tags = ["threads"],
    deps = [
        ":cpu_backend",
        ":reference_backend",
        ":targets",
        "//core/attention",
        "//core/ops",
        "//core/testing",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "matmul_test",
    size = "medium",
    deps = [
        ":cpu_backend",
        ":reference_backend",
        ":targets",
        "//core/matmul",
        "//core/ops",
        "//core/testing",
        "@highway//:hwy",
    ],
)

sw_test(
    name = "long_sums_test",
    optimize = True,
    deps = [
        ":cpu_backend",
        ":reference_backend",
        ":targets",
        "//core/attention",
        "//core/matmul",
        "//core/ops",
        "//core/testing",
        "@highway//:hwy",
    ],
)
