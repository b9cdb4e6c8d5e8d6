"""The targets that run one library of claims under RapidCheck and under libFuzzer."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_test")
load("//tools/build:fuzzing.bzl", "NEEDS_CLANG", "fuzzer_binary", "fuzzer_test")

def engine_targets(name, test_main, fuzzer_main, runs, corpus, replay = True, tags = [], test_tags = [], **kwargs):
    """Declares NAME_test, NAME_fuzzer and NAME_corpus_test.

    Args:
      name: the library.
      test_main: the library with the main function of NAME_test.
      fuzzer_main: the one with libFuzzer's entry points.
      runs: how many cases NAME_test draws.
      corpus: a file with a tape on each line.
      replay: whether to declare NAME_corpus_test.
      tags: for every target.
      test_tags: for NAME_test alone.
      **kwargs: passed to every target.
    """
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
    fuzzer = dict(
        kwargs,
        binary = name + "_engine",
        corpus = corpus,
        tags = tags,
        target_compatible_with = NEEDS_CLANG,
    )
    fuzzer_binary(name = name + "_fuzzer", **fuzzer)
    if replay:
        fuzzer_test(
            name = name + "_corpus_test",
            size = "medium",
            args = ["--corpus=$(rootpath %s)" % corpus],
            data = [corpus],
            **fuzzer
        )
