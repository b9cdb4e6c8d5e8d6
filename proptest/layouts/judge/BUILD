load("//tools/build:defs.bzl", "sw_library")

# Decides whether a case failed and why, and shrinks one that did.
sw_library(
    name = "judge",
    srcs = [
        "allowances.cc",
        "baseline.cc",
        "expectation.cc",
        "history.cc",
        "judge.cc",
        "reference.cc",
        "shrink.cc",
        "symptoms.cc",
    ],
    hdrs = [
        "baseline.h",
        "expectation.h",
        "history.h",
        "judge.h",
        "shrink.h",
        "symptoms.h",
    ],
    harness = True,
    visibility = [
        "//proptest/layouts:__pkg__",
        "//proptest/layouts/examples:__pkg__",
        "//proptest/layouts/report:__pkg__",
        "//python/bindings:__pkg__",
    ],
    deps = [
        "//proptest/layouts:report_types",
        "//proptest/layouts:types",
        "//proptest/layouts/cases",
        "//proptest/layouts/run",
        "@abseil-cpp//absl/strings",
    ],
)
