load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:fuzzing.bzl", "uninstrumented_library")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

# As the interpreter uses it.
uninstrumented_library(
    name = "ptx",
    library = ":readers",
)

sw_library(
    name = "readers",
    srcs = [
        "constants.cc",
        "fat_binary.cc",
        "link.cc",
        "parser.cc",
        "tokens.cc",
        "variables.cc",
    ],
    hdrs = glob(["*.h"]),
    parses = True,
)

sw_test(
    name = "parser_test",
    deps = [":readers"],
)
