"""Properties, for any project. See docs/properties.md."""

load(":engines.bzl", "engine_targets", "library", "replay_defines")

def sw_property(name, deps = [], srcs = None, runs = 1000, corpus = None, expect_failure = False, tags = [], **kwargs):
    """Builds the properties that the sources declare with SW_PROPERTY.

    NAME_test runs them under RapidCheck. NAME_fuzzer is their libFuzzer program, for which `deps`
    are rebuilt with ASan and UBSan, and NAME_corpus_test replays the corpus through that. Those two
    need clang, and are skipped otherwise.

    Args:
      name: a claim, such as "strides_survive".
      deps: what the sources need besides //proptest:property.
      srcs: NAME.cc by default.
      runs: how many cases NAME_test draws for each property.
      corpus: a file of tapes. By default it is corpus/NAME.txt in the calling package, which need
        not exist.
      expect_failure: for a property that is false on purpose. Wildcards leave its tests out.
      tags: for NAME_test.
      **kwargs: passed to the cc_library of `srcs`, such as copts, data or testonly.
    """
    implied = [Label("//proptest:property"), Label("@abseil-cpp//absl/status")]
    library(
        name = name,
        srcs = srcs or [name + ".cc"],
        local_defines = kwargs.pop("local_defines", []) + replay_defines("SW_PROPERTY", name),
        deps = deps + [label for label in implied if label not in _labels(deps)],
        linkstatic = True,
        alwayslink = True,
        **kwargs
    )
    engine_targets(
        name = name,
        test_main = Label("//proptest:rapidcheck_main"),
        fuzzer_main = Label("//proptest:libfuzzer_main"),
        runs = runs,
        corpus = corpus,
        tags = ["manual"] if expect_failure else [],
        test_tags = tags,
        **kwargs
    )

def _labels(deps):
    """Bazel refuses a dependency that is named twice. A select cannot be looked into."""
    return [native.package_relative_label(label) for label in deps] if type(deps) == "list" else []
