load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

# Needs no memory and no kernel.
sw_library(
    name = "plan",
    srcs = [
        "inductor_rules.cc",
        "operand.cc",
        "plan.cc",
        "rules.cc",
    ],
    hdrs = ["rules.h"],
    public_hdrs = [
        "operand.h",
        "plan.h",
    ],
    deps = [
        "//core/attention/kernels:args",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/base:wide_float",
        "//core/layout",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sw_library(
    name = "attention",
    srcs = [
        "attention.cc",
        "call.cc",
        "repair.cc",
    ],
    hdrs = ["call.h"],
    cold = True,
    public_hdrs = [
        "attention.h",
        "repair.h",
    ],
    deps = [
        ":plan",
        "//core/attention/kernels",
        "//core/attention/kernels:args",
        "//core/base:checked_int",
        "//core/base:status",
        "//core/layout",
        "//core/ops",
        "//core/tensor",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sw_test(
    name = "attention_test",
    srcs = [
        "attention_test.cc",
        "plan_test.cc",
    ],
    deps = [
        ":attention",
        ":plan",
        "//core/cpu:reference_backend",
        "//core/ops",
        "//core/testing",
        "//core/testing:attention_spy",
        "//core/testing:counting_allocator",
        "//core/testing:status_matchers",
    ],
)
