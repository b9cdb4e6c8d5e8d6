load("//tools/build:defs.bzl", "sw_library")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "cpu_backend",
    srcs = ["cpu_backend.cc"],
    public_hdrs = ["cpu_backend.h"],
    deps = ["//core/kernel"],
)

sw_library(
    name = "reference_backend",
    srcs = ["reference_backend.cc"],
    public_hdrs = ["reference_backend.h"],
    deps = ["//core/kernel"],
)

# What every vector kernel is written with.
sw_library(
    name = "simd",
    srcs = [
        "convert_builtin.cc",
        "processor.cc",
    ],
    hdrs = [
        "bytes-inl.h",
        "channels-inl.h",
        "convert.h",
        "move.h",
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
    per_target_srcs = [
        "convert.cc",
        "convert_storage_only.cc",
        "move.cc",
    ],
    deps = [
        "//core/base:dtype",
        "//core/numeric",
        "//core/numeric:storage_only",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "tiling",
    hdrs = [
        "staging.h",
        "tasks.h",
        "tiling.h",
    ],
    deps = [
        ":cpu_backend",
        ":simd",
        "//core/base:checked_int",
        "//core/kernel:loop",
        "//core/kernel:thread_pool",
        "@highway//:hwy",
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
