"""One property, three ways to run it."""

load("//tools/build:defs.bzl", "sw_library")
load(":engines.bzl", "engine_targets")

def sw_property(name, deps = [], srcs = None, runs = 1000, corpus = None, expect_failure = False, tags = []):
    """Builds the property that a source file declares with SW_PROPERTY.

    NAME_test runs it under RapidCheck. NAME_fuzzer is its libFuzzer program, always built with ASan
    and UBSan. NAME_corpus_test replays its corpus through that program.

    Args:
      name: a claim, such as "strides_survive".
      deps: what the source needs besides //proptest:property.
      srcs: NAME.cc by default.
      runs: how many cases NAME_test draws.
      corpus: a file of tapes; by default corpus/NAME.txt in the calling package.
      expect_failure: for a test of the harness itself. Wildcards leave its tests out.
      tags: for NAME_test.
    """
    sw_library(
        name = name,
        srcs = srcs or [name + ".cc"],
        local_defines = ['SW_PROPERTY_TARGET=\\"//%s:%s\\"' % (native.package_name(), name)],
        deps = deps + [Label("//proptest:property"), "@abseil-cpp//absl/status"],
        alwayslink = True,
    )
    engine_targets(
        name = name,
        test_main = Label("//proptest:rapidcheck_main"),
        fuzzer_main = Label("//proptest:libfuzzer_main"),
        runs = runs,
        corpus = corpus or "corpus/%s.txt" % name,
        tags = ["manual"] if expect_failure else [],
        test_tags = tags,
    )
