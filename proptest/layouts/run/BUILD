load("//tools/build:defs.bzl", "sw_library")

# Lays out the operands and calls the function under test, usually in a child process.
sw_library(
    name = "run",
    srcs = [
        "arena.cc",
        "crash_trace.cc",
        "trial.cc",
        "wire.cc",
        "worker.cc",
    ],
    hdrs = [
        "arena.h",
        "crash_trace.h",
        "trial.h",
        "wire.h",
        "worker.h",
    ],
    harness = True,
    linkopts = ["-pthread"],
    visibility = [
        "//proptest/layouts:__pkg__",
        "//proptest/layouts/examples:__pkg__",
        "//proptest/layouts/judge:__pkg__",
        "//proptest/layouts/report:__pkg__",
    ],
    deps = [
        "//core/kernel:per_thread",
        "//proptest/layouts/cases",
        "//tools/support:child_process",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/strings",
    ],
)
