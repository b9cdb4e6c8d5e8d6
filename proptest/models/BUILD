load("//tools/build:defs.bzl", "sw_library")

# The oracles of single features. The oracle for views, which most properties use, is //proptest:model.
package(default_visibility = [
    "//proptest/fault_injection:__pkg__",
    "//proptest/properties:__pkg__",
])

sw_library(
    name = "block_grid",
    hdrs = ["block_grid.h"],
    deps = ["//core/numeric"],
)

sw_library(
    name = "blocks",
    srcs = ["blocks.cc"],
    hdrs = ["blocks.h"],
    harness = True,
    deps = [
        ":floats",
        ":mx",
        "//core/base:dtype",
        "//core/numeric",
    ],
)

sw_library(
    name = "dot",
    srcs = ["dot.cc"],
    hdrs = ["dot.h"],
    harness = True,
)

sw_library(
    name = "embedding",
    srcs = ["embedding.cc"],
    hdrs = ["embedding.h"],
    harness = True,
    deps = [
        "//core/embedding",
        "//core/numeric",
        "//proptest:property",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_library(
    name = "floats",
    srcs = ["floats.cc"],
    hdrs = ["floats.h"],
    harness = True,
    deps = ["//core/base:dtype"],
)

sw_library(
    name = "mx",
    srcs = ["mx.cc"],
    hdrs = ["mx.h"],
    harness = True,
    deps = [
        ":floats",
        "//core/numeric",
    ],
)

sw_library(
    name = "sharding",
    srcs = ["sharding.cc"],
    hdrs = ["sharding.h"],
    harness = True,
    deps = [
        "//core/sharding",
        "//proptest:property",
        "@abseil-cpp//absl/container:inlined_vector",
    ],
)
