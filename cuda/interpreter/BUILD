load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:fuzzing.bzl", "uninstrumented_library")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

# A fuzzer is to explore the device code that this runs, and at full speed. --config=asan and
# --config=tsan do instrument it.
uninstrumented_library(
    name = "interpreter",
    library = ":library",
)

_PARTS = [
    "checks",
    "decode",
    "instructions",
    "machine",
]

sw_library(
    name = "library",
    srcs = glob(
        ["*.cc"] + [part + "/*.cc" for part in _PARTS],
        exclude = ["**/*_test.cc"],
    ),
    hdrs = glob(["*.h"] + [part + "/*.h" for part in _PARTS]),
    copts = [
        "-O2",
        "-march=x86-64-v3",
        "-ffp-contract=off",
        "-fno-math-errno",
    ],
    linkopts = ["-pthread"],
    precompiled = "interpreter",
    target_compatible_with = ["@platforms//cpu:x86_64"],
    visibility = ["//visibility:private"],
    deps = [
        "//cuda:counts",
        "//cuda:launch_shape",
        "//cuda/ptx",
    ],
)

sw_test(
    name = "knowledge_test",
    srcs = ["checks/knowledge_test.cc"],
    deps = [":library"],
)

sw_test(
    name = "gaps_test",
    deps = [":library"],
)
