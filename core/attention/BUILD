load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = ["//:__subpackages__"])

filegroup(
    name = "public_headers",
    srcs = [
        "attention.h",
        "operand.h",
        "plan.h",
        "repair.h",
    ],
)

# Needs no memory and no kernel.
sw_library(
    name = "plan",
    srcs = [
        "inductor_rules.cc",
        "operand.cc",
        "plan.cc",
        "rules.cc",
    ],
    hdrs = [
        "operand.h",
        "plan.h",
        "rules.h",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/base:wide_float",
        "//core/kernel:attention_args",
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
    hdrs = [
        "attention.h",
        "call.h",
        "repair.h",
    ],
    cold = True,
    deps = [
        ":plan",
        "//core/base:checked_int",
        "//core/base:status",
        "//core/kernel:attention_args",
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
