load("//tools/build:defs.bzl", "sw_library")

# Puts failing cases into words and pictures.
sw_library(
    name = "report",
    srcs = [
        "describe.cc",
        "picture.cc",
    ],
    hdrs = [
        "describe.h",
        "picture.h",
    ],
    cold = True,
    harness = True,
    visibility = ["//proptest/layouts:__pkg__"],
    deps = [
        "//proptest/layouts:report_types",
        "//proptest/layouts:types",
        "//proptest/layouts/cases",
        "//proptest/layouts/judge",
        "//proptest/layouts/run",
        "@abseil-cpp//absl/strings",
    ],
)
