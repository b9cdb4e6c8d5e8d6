load("//tools/build:defs.bzl", "sw_library")

package(
    default_testonly = True,
    default_visibility = ["//:__subpackages__"],
)

sw_library(
    name = "attention_spy",
    testonly = False,  # Fuzzers use it too.
    hdrs = ["attention_spy.h"],
    deps = [
        "//core/attention/kernels:args",
        "//core/kernel",
        "@abseil-cpp//absl/status",
    ],
)

sw_library(
    name = "counting_allocator",
    testonly = False,  # Fuzzers use it too.
    hdrs = ["counting_allocator.h"],
    deps = [
        "//core/base:status",
        "//core/memory",
    ],
)

sw_library(
    name = "counting_new",
    testonly = False,  # Fuzzers use it too.
    srcs = ["counting_new.cc"],
    hdrs = ["counting_new.h"],
    alwayslink = True,
)

sw_library(
    name = "scratch_folder",
    hdrs = ["scratch_folder.h"],
    deps = ["@googletest//:gtest"],
)

sw_library(
    name = "status_matchers",
    hdrs = ["status_matchers.h"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@googletest//:gtest",
    ],
)

sw_library(
    name = "testing",
    srcs = ["testing.cc"],
    hdrs = ["testing.h"],
    deps = [
        ":status_matchers",
        "//core/base:dtype",
        "//core/layout",
        "//core/numeric",
        "//core/ops",
        "//core/tensor",
    ],
)

sw_library(
    name = "matches_reference",
    hdrs = ["matches_reference.h"],
    deps = [
        ":testing",
        "//core/cpu:cpu_backend",
        "//core/cpu:reference_backend",
        "//core/cpu:targets",
        "//core/ops",
        "@googletest//:gtest",
        "@highway//:hwy",
    ],
)
