load("//proptest:defs.bzl", "sw_property")
load("//tools/build:defs.bzl", "sw_library")

sw_library(
    name = "promises",
    srcs = ["promises.cc"],
    hdrs = ["subject.h"],
    cold = True,
    harness = True,
    public_hdrs = ["promises.h"],
    deps = [
        "//proptest:generators",
        "//proptest:model",
        "//proptest:property",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

sw_property(
    name = "tensors_keep_the_promises",
    deps = [
        ":promises",
        "//core/flatten",
        "//core/layout",
        "//core/ops",
    ],
)
