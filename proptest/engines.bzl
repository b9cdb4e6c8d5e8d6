"""The targets that run one library of claims under RapidCheck and under libFuzzer."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load("//tools/build:defs.bzl", "sw_library")
load("//tools/build:fuzzing.bzl", "fuzzer_binary")

# Whether Stridewise is the main repository, and not a dependency.
_IS_MAIN = Label("//proptest").workspace_name == ""

# sw_library brings this repository's precompiled headers and include paths.
library = sw_library if _IS_MAIN else cc_library

def replay_defines(prefix, name):
    """Defines PREFIX_BAZEL and PREFIX_TARGET, from which a failure's replay command is made."""
    return [
        '%s_BAZEL=\\"%s\\"' % (prefix, "./bazelw" if _IS_MAIN else "bazel"),
        '%s_TARGET=\\"//%s:%s\\"' % (prefix, native.package_name(), name),
    ]

def engine_targets(name, test_main, fuzzer_main, runs, corpus, tags = [], test_tags = [], **kwargs):
    """Declares NAME_test, NAME_fuzzer and NAME_corpus_test.

    Args:
      name: the library.
      test_main: the library with the main function of NAME_test.
      fuzzer_main: the one with libFuzzer's entry points.
      runs: how many cases NAME_test draws.
      corpus: as for fuzzer_binary.
      tags: for every target.
      test_tags: for NAME_test alone.
      **kwargs: the library's other attributes. Its testonly and visibility hold for every target.
    """
    kwargs = {key: kwargs[key] for key in ["testonly", "visibility"] if key in kwargs}
    cc_test(
        name = name + "_test",
        size = "medium",
        args = ["--runs=%d" % runs],
        tags = tags + test_tags,
        deps = [name, test_main],
        **kwargs
    )
    cc_binary(
        name = name + "_engine",
        linkopts = ["-fsanitize=fuzzer"],
        tags = tags + ([] if "manual" in tags else ["manual"]),  # Only fuzzer_binary can link it.
        deps = [name, fuzzer_main],
        **kwargs
    )
    fuzzer_binary(name = name + "_fuzzer", binary = name + "_engine", corpus = corpus, tags = tags, **kwargs)
