load("@rules_cc//cc:defs.bzl", "cc_library")
load(":defs.bzl", "precompiled_flags")
load(":layers.bzl", "layer_groups")
load(":script_test.bzl", "script_test")

package(default_visibility = ["//:__subpackages__"])

# For fuzzer_binary and sw_library.
exports_files([
    "corpus_test.sh",
    "unchecked_headers.txt",
    "uncounted_functions.txt",
])

# Every compilation that depends on Stridewise waits for this generated header, and the header waits
# for the probe. A build without C++20 therefore stops at one message.
cc_library(
    name = "requires_cxx20",
    textual_hdrs = ["cxx20_checked.h"],
)

genrule(
    name = "cxx20_checked",
    srcs = [":cxx20_probe"],
    outs = ["cxx20_checked.h"],
    cmd = "touch $@",
)

cc_library(
    name = "cxx20_probe",
    srcs = ["cxx20_probe.cc"],
    linkstatic = True,
)

precompiled_flags(variants = [
    "interpreter",
    "library",
    "python",
    "test",
])

config_setting(
    name = "clang",
    flag_values = {"@bazel_tools//tools/cpp:compiler": "clang"},
    visibility = ["//visibility:public"],  # For sw_layout_check and cuda_library.
)

# The fuzzers and --config=asan, but not OSS-Fuzz, whose programs run long and elsewhere.
config_setting(
    name = "sanitized",
    flag_values = {"@bazel_tools//tools/cpp:compiler": "clang"},
    values = {"copt": "-fsanitize=address,undefined"},
    visibility = ["//visibility:public"],  # For sw_library.
)

# //fuzz defines this when it will run for longer than it takes to optimise everything.
config_setting(
    name = "sanitized_for_long",
    define_values = {"long_campaign": "true"},
    flag_values = {"@bazel_tools//tools/cpp:compiler": "clang"},
    values = {"copt": "-fsanitize=address,undefined"},
    visibility = ["//visibility:public"],  # For sw_library.
)

# The fuzzers, here and in OSS-Fuzz.
config_setting(
    name = "fuzzing",
    values = {"copt": "-fsanitize=fuzzer-no-link"},
    visibility = ["//visibility:public"],  # For sw_library.
)

# ./bazelw defines this on a processor that has no AVX-512.
config_setting(
    name = "sanitized_without_avx512",
    define_values = {"host_avx512": "false"},
    values = {"copt": "-fsanitize=address,undefined"},
)

script_test(
    name = "bazelw_test",
    size = "small",
    data = [
        "conda.sh",
        "//:bazelw",
        "//:environment.yml",
    ],
    script = "bazelw_test.sh",
    target_compatible_with = ["@platforms//os:linux"],
)

layer_groups()
