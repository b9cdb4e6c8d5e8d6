load("//cuda:defs.bzl", "cuda_library")
load("//proptest:layouts.bzl", "sw_layout_check")
load("//tools/build:defs.bzl", "sw_test")

# :center is for a GPU, and :center_on_host for the host executor.
cuda_library(
    name = "center",
    srcs = ["center.cu"],
    hdrs = ["center.h"],
)

sw_layout_check(
    name = "center_check",
    srcs = ["check.cc"],
    runs = 100,
    deps = [
        ":center_on_host",
        "//proptest/layouts:cuda",
    ],
)

sw_test(
    name = "mistake_test",
    deps = [
        ":center_check",
        "//proptest/layouts",
    ],
)
