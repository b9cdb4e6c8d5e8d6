load("//tools/build:defs.bzl", "sw_library")

package(default_visibility = ["//proptest:__subpackages__"])

sw_library(
    name = "trial",
    srcs = [
        "arguments.cc",
        "saboteur.cc",
        "trial.cc",
    ],
    hdrs = [
        "arguments.h",
        "saboteur.h",
        "trial.h",
    ],
    deps = [
        "//core",
        "//core/testing:counting_new",
        "//proptest:devices",
        "//proptest:generators",
        "//proptest:property",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sw_library(
    name = "scenes",
    srcs = ["variables.cc"] + glob(["*_scenes.cc"]),
    hdrs = [
        "products.h",
        "scenes.h",
        "variables.h",
        "views.h",
    ],
    cold = True,
    # Scenes only make calls. Optimizing them further would only cost compile time.
    copts = ["-O1"],
    deps = [
        ":trial",
        "//core",
        "//core/cost",
        "//core/cost:device",
        "//core/cost:profile_json",
        "//core/dlpack",
        "//core/safetensors",
        "//core/sharding",
        "//proptest:generators",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)
