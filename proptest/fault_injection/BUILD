load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = ["//proptest/properties:__pkg__"])

sw_library(
    name = "failing_new",
    srcs = ["failing_new.cc"],
    public_hdrs = ["failing_new.h"],
    deps = [
        "//core/testing:counting_new",
        "//proptest:property",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
    ],
)

sw_test(
    name = "failing_new_test",
    deps = [
        ":failing_new",
        "//proptest:property",
    ],
)

sw_library(
    name = "fault_injector",
    srcs = ["fault_injector.cc"],
    cold = True,
    harness = True,
    public_hdrs = ["fault_injector.h"],
    deps = [
        "//core/base:status",
        "//core/cpu:cpu_backend",
        "//core/cpu:reference_backend",
        "//core/ops",
        "//proptest:property",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sw_library(
    name = "call_checker",
    srcs = [
        "arguments.cc",
        "call_checker.cc",
    ],
    hdrs = [
        "arguments.h",
        "call_checker.h",
    ],
    cold = True,
    harness = True,
    deps = [
        ":fault_injector",
        "//core",
        "//core/testing:counting_new",
        "//proptest:generators",
        "//proptest:property",
        "//proptest/generators:contexts",
        "//proptest/generators:devices",
        "//proptest/generators:enums",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sw_library(
    name = "scenarios",
    srcs = ["variables.cc"] + glob(["*_scenarios.cc"]),
    hdrs = [
        "products.h",
        "scenarios.h",
        "variables.h",
        "views.h",
    ],
    cold = True,
    # Scenarios only make calls. Optimizing them further would only cost compile time.
    copts = ["-O1"],
    deps = [
        ":call_checker",
        "//core",
        "//core/cost",
        "//core/cost:device",
        "//core/cost:profile_json",
        "//core/dlpack",
        "//core/safetensors",
        "//core/sharding",
        "//core/tensor",
        "//proptest:generators",
        "//proptest/generators:block_formats",
        "//proptest/generators:enums",
        "//proptest/models:sharding",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)
