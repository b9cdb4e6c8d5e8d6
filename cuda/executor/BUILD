load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/build:defs.bzl", "sw_library")

sw_library(
    name = "intrinsics",
    hdrs = [
        "calls.h",
        "intrinsics.h",
    ],
    visibility = ["//cuda:__pkg__"],
)

# Public for cuda_library. No sanitizer may see the scheduler, so the precompiled headers of
# sw_library, which are built with them, do not suit it.
cc_library(
    name = "fibers",
    srcs = [
        "block.cc",
        "calls.cc",
        "fiber.cc",
        "grid.cc",
        "memory.cc",
    ],
    hdrs = [
        "block.h",
        "fiber.h",
        "grid.h",
        "memory.h",
    ],
    copts = [
        "-O2",
        "-fno-sanitize=all",
    ],
    features = ["layering_check"],
    include_prefix = "stridewise/cuda/executor",
    linkopts = ["-Wl,--wrap=__ubsan_handle_type_mismatch_v1"],
    linkstatic = True,
    target_compatible_with = ["@platforms//cpu:x86_64"],
    visibility = ["//visibility:public"],
    deps = [
        ":intrinsics",
        "//cuda:launch_shape",
    ],
    # A sanitizer's library has weak versions of the hooks in calls.cc.
    alwayslink = True,
)
