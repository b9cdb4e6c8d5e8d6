load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "device",
    srcs = ["device.cc"],
    hdrs = ["device_fields.h"],
    cold = True,
    public_hdrs = ["device.h"],
    deps = [
        "//core/base:status",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sw_library(
    name = "cost",
    srcs = [
        "attention_work.cc",
        "collectives.cc",
        "estimate.cc",
        "linear.cc",
        "measure.cc",
        "measure_device.cc",
        "move_work.cc",
        "product_work.cc",
        "signature.cc",
        "stand_ins.cc",
        "work.cc",
    ],
    hdrs = [
        "signature.h",
        "stand_ins.h",
        "work.h",
    ],
    cold = True,
    public_hdrs = [
        "collectives.h",
        "estimate.h",
        "linear.h",
        "measure.h",
        "operation.h",
    ],
    deps = [
        ":device",
        "//core/attention",
        "//core/attention:plan",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/base:wide_float",
        "//core/embedding",
        "//core/layout",
        "//core/matmul",
        "//core/memory",
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "//core/ops:type_checks",
        "//core/sharding",
        "//core/tensor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_library(
    name = "profile_json",
    srcs = ["profile_json.cc"],
    cold = True,
    public_hdrs = ["profile_json.h"],
    deps = [
        ":device",
        "//core/base:status",
        "//core/internal:files",
        "//core/internal:json",
        "//core/internal:json_writer",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sw_library(
    name = "test_specs",
    testonly = True,
    hdrs = ["test_specs.h"],
    deps = [
        ":cost",
        ":device",
        "//core/sharding",
        "//core/testing:status_matchers",
    ],
)

sw_test(
    name = "cost_test",
    srcs = [
        "collectives_test.cc",
        "estimate_test.cc",
        "measure_test.cc",
        "profile_json_test.cc",
    ],
    deps = [
        ":cost",
        ":profile_json",
        ":test_specs",
        "//core/kernel",
        "//core/matmul/kernels:args",
        "//core/testing",
        "//core/testing:counting_allocator",
        "//core/testing:scratch_folder",
    ],
)
