"""The layout checker, for any project. See docs/checking-kernels.md."""

load(":engines.bzl", "engine_targets", "library", "replay_defines")

def sw_layout_check(name, srcs, deps = [], runs = 500, corpus = None, tags = [], **kwargs):
    """Checks the kernels that `srcs` describe with SW_LAYOUT_KERNEL.

    NAME_test tries the systematic cases and then RapidCheck's. NAME_fuzzer is a libFuzzer program,
    for which `deps` are rebuilt with ASan and UBSan. It needs clang, and is skipped otherwise.

    Args:
      name: what the names of the targets start with.
      srcs: they include "stridewise/proptest/layouts/kernel.h".
      deps: the kernels, and whatever else `srcs` need.
      runs: how many cases RapidCheck draws.
      corpus: a file with a tape on each line, which NAME_corpus_test replays in the fuzzer. By
        default it is corpus/NAME.txt in the calling package, which need not exist.
      tags: for every target.
      **kwargs: passed to the cc_library of `srcs`, such as copts.
    """
    library(
        name = name,
        srcs = srcs,
        linkstatic = True,
        local_defines = kwargs.pop("local_defines", []) + replay_defines("SW_LAYOUT", name),
        tags = tags,
        deps = deps + [Label("//proptest/layouts")],
        alwayslink = True,
        **kwargs
    )
    engine_targets(
        name = name,
        test_main = Label("//proptest/layouts:test_main"),
        fuzzer_main = Label("//proptest/layouts:fuzzer_main"),
        runs = runs,
        corpus = corpus,
        tags = tags,
        **kwargs
    )
