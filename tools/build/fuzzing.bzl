"""Builds a program, and all that it depends on, for libFuzzer under ASan and UBSan.

A transition sets the flags, so that no command needs a --config. All fuzzers share one
configuration, because each is a full rebuild.
"""

load("@rules_cc//cc:defs.bzl", "CcInfo")
load(":script_test.bzl", "script_test")

NEEDS_CLANG = select({
    Label("//tools/build:clang"): [],
    "//conditions:default": [Label("@platforms//:incompatible")],
})

# .bazelrc gives the reasons for these in --config=asan.
_SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize=vptr,function"]
_COPTS = _SANITIZE + [
    "-DNDEBUG_SANITIZER",
    "-O1",
    "-fno-omit-frame-pointer",
    "-fno-sanitize-recover=all",
    "-fsanitize=fuzzer-no-link",
    "-g1",
]

# Bazel's own toolchain links with `clang`, which would leave out UBSan's C++ runtime.
# Merging equal strings would take a fifth of the link.
_LINKOPTS = _SANITIZE + ["--driver-mode=g++", "-Wl,-O0"]

_COPT = "//command_line_option:copt"
_LINKOPT = "//command_line_option:linkopt"
_STRIP = "//command_line_option:strip"

def _replace_sanitizers(flags, ours):
    return [flag for flag in flags if "sanitize" not in flag and flag not in ours] + ours

# A coverage report and OSS-Fuzz bring their own instrumentation, and these flags tell of it.
_INSTRUMENTED = ["-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION", "-fcoverage-mapping"]

def _instrument_impl(settings, _attr):
    if any([flag in _INSTRUMENTED for flag in settings[_COPT]]):
        return {_COPT: settings[_COPT], _LINKOPT: settings[_LINKOPT], _STRIP: "never"}
    return {
        _COPT: _replace_sanitizers(settings[_COPT], _COPTS),
        _LINKOPT: _replace_sanitizers(settings[_LINKOPT], _LINKOPTS),
        _STRIP: "never",
    }

_instrument = transition(
    implementation = _instrument_impl,
    inputs = [_COPT, _LINKOPT],
    outputs = [_COPT, _LINKOPT, _STRIP],
)

def _without_fuzzing_impl(settings, _attr):
    if "-fsanitize=fuzzer-no-link" not in settings[_COPT] or any([flag in _INSTRUMENTED for flag in settings[_COPT]]):
        return {}
    return {
        _COPT: [flag for flag in settings[_COPT] if flag not in _COPTS],
        _LINKOPT: [flag for flag in settings[_LINKOPT] if flag not in _LINKOPTS],
        _STRIP: "sometimes",
    }

# Goes back from the fuzzers' configuration to that of the tests, so that both use one build.
without_fuzzing = transition(
    implementation = _without_fuzzing_impl,
    inputs = [_COPT, _LINKOPT],
    outputs = [_COPT, _LINKOPT, _STRIP],
)

def _uninstrumented_impl(ctx):
    return [DefaultInfo(files = ctx.attr.library[0][DefaultInfo].files), ctx.attr.library[0][CcInfo]]

# A C++ library that fuzzers link as the tests do, with no sanitizer and no counters of its own.
uninstrumented_library = rule(
    implementation = _uninstrumented_impl,
    attrs = {"library": attr.label(cfg = without_fuzzing, providers = [CcInfo], mandatory = True)},
    provides = [CcInfo],
)

def _fuzzer_impl(ctx):
    program = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = program, target_file = ctx.executable.binary, is_executable = True)
    files = list(ctx.files.data)
    if ctx.file.corpus:
        # Beside the program, where the campaign looks for it.
        files.append(ctx.actions.declare_file(ctx.label.name + ".corpus"))
        ctx.actions.symlink(output = files[-1], target_file = ctx.file.corpus)
    runfiles = ctx.runfiles(files).merge(ctx.attr.binary[0][DefaultInfo].default_runfiles)
    return [DefaultInfo(executable = program, runfiles = runfiles)]

_ATTRS = {
    "binary": attr.label(cfg = _instrument, executable = True, mandatory = True),
    "corpus": attr.label(allow_single_file = True),
    "data": attr.label_list(allow_files = True),
}

_fuzzer_binary = rule(implementation = _fuzzer_impl, attrs = _ATTRS, executable = True)

# Runs a fuzzer with the test's `args`.
fuzzer_test = rule(implementation = _fuzzer_impl, attrs = _ATTRS, test = True)

def fuzzer_binary(name, binary, corpus = None, data = [], **kwargs):
    """Rebuilds a libFuzzer program with ASan and UBSan, as a fuzzer that //fuzz finds.

    For NAME_fuzzer it also declares NAME_corpus_test, which runs the program on its corpus. Both
    need clang, and are skipped otherwise.

    Args:
      name: NAME_fuzzer.
      binary: a cc_binary that defines LLVMFuzzerTestOneInput, and links with -fsanitize=fuzzer.
      corpus: a file with an input on each line, in hexadecimal. By default it is corpus/NAME.txt in
        the calling package, which need not exist until //fuzz:regress writes it.
      data: files that the program reads.
      **kwargs: passed to both targets, such as tags.
    """
    stem = name.removesuffix("_fuzzer")
    corpora = [corpus] if corpus else native.glob(["corpus/%s.txt" % stem], allow_empty = True)
    kwargs.setdefault("target_compatible_with", NEEDS_CLANG)
    _fuzzer_binary(name = name, binary = binary, corpus = corpora[0] if corpora else None, data = data, **kwargs)
    script_test(
        name = stem + "_corpus_test",
        size = "medium",
        args = ["$(rootpath %s)" % label for label in [name] + corpora],
        data = [name] + corpora,
        script = Label("//tools/build:corpus_test.sh"),
        **{key: value for key, value in kwargs.items() if key != "args"}
    )
