load("//tools/build:defs.bzl", "sw_library")

# Generators that only some properties need. Those of layouts and operands are //proptest:generators.
package(default_visibility = [
    "//proptest/calls:__pkg__",
    "//proptest/properties:__pkg__",
])

sw_library(
    name = "enums",
    hdrs = ["enums.h"],
    deps = [
        "//core/attention",
        "//core/attention:plan",
        "//core/embedding",
        "//core/mx",
        "//core/ops",
    ],
)

sw_library(
    name = "view_step",
    srcs = ["view_step.cc"],
    hdrs = ["view_step.h"],
    deps = [
        "//core/tensor",
        "//proptest:generators",
        "//proptest:model",
        "//proptest:property",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)
