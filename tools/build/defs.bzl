"""The C++ rules that every Stridewise package uses."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":layers.bzl", "layers_above")

# Bazel's own toolchain defines _FORTIFY_SOURCE, of which some C libraries warn without optimisation.
UNOPTIMISED = ["-O0", "-U_FORTIFY_SOURCE"]

_UNCHECKED = Label("//tools/build:unchecked_headers.txt")
_UNCOUNTED = Label("//tools/build:uncounted_functions.txt")

_COLD = select({
    Label("//tools/build:sanitized"): UNOPTIMISED + [
        "-fsanitize-coverage-ignorelist=$(execpath %s)" % _UNCOUNTED,
        "-Wno-unused-command-line-argument",  # Under --config=asan, which counts nothing.
    ],
    Label("//tools/build:sanitized_for_long"): [],
    "//conditions:default": [],
})
_COLD_INPUTS = select({Label("//tools/build:sanitized"): [_UNCOUNTED], "//conditions:default": []})

def _in_fuzzers(values):
    return select({Label("//tools/build:fuzzing"): values, "//conditions:default": []})

def _fuzzing_copts(harness, parses):
    if harness:
        return ["-fno-sanitize=all", "-O2"]

    # libFuzzer looks in its input for the values that a program compares. A property's choices are
    # bytes modulo a range, so they are never there, and reporting them takes a third of the time.
    untraced = [] if parses else ["-fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth"]
    return untraced + ["-fsanitize-ignorelist=$(execpath %s)" % _UNCHECKED]

def _common(variant, deps, copts):
    """The attributes of every target. `variant` names the precompiled headers that suit `copts`."""
    precompiled = Label("//tools/build:precompiled_" + variant)
    return {
        "copts": copts + ["$(PRECOMPILED)"],
        "deps": deps + [Label("//tools/build:precompiled_%s_input" % variant)],
        "features": ["layering_check"],
        "toolchains": [precompiled],
    }

def sw_library(name, hdrs = [], public_hdrs = [], per_target_srcs = [], deps = [], copts = [], precompiled = "library", cold = False, harness = False, parses = False, **kwargs):
    """A library whose headers are included as "stridewise/PACKAGE/FILE".

    Args:
      name: the target's name.
      hdrs: the headers that only Stridewise uses.
      public_hdrs: those that other projects use. With any, the target is public, and
        NAME_public_hdrs lists them.
      per_target_srcs: sources that Highway compiles once for each instruction set.
      deps: as for cc_library.
      copts: as for cc_library.
      precompiled: which precompiled headers were built with such `copts`; see prebuilt.bzl.
      cold: whether it has no loop over elements. Under ASan it is then left unoptimised, which
        halves the time that it takes to compile, except for a long campaign.
      harness: whether it only draws or judges cases. A fuzzer then has it without sanitizers and
        counters, which are for the code under test.
      parses: whether it compares integers that stand in a fuzzer's input as they are. libFuzzer
        is then told of its comparisons.
      **kwargs: passed to cc_library.
    """
    if public_hdrs:
        kwargs["visibility"] = layers_above(public = True)
        native.filegroup(name = name + "_public_hdrs", srcs = public_hdrs, visibility = layers_above())

    # Highway includes a source again by its path from the execution root: see simd_targets.h.
    for attribute in ["srcs", "textual_hdrs"]:
        kwargs[attribute] = kwargs.get(attribute, []) + per_target_srcs
    includes_itself = any([header.endswith(".cc") for header in kwargs["textual_hdrs"]])
    cc_library(
        name = name,
        hdrs = hdrs + public_hdrs,
        additional_compiler_inputs = _in_fuzzers([_UNCHECKED]) + (_COLD_INPUTS if cold else []),
        include_prefix = "stridewise/" + native.package_name(),
        **(kwargs | {"linkstatic": True} | _common(
            precompiled,
            deps + [Label("//tools/build:requires_cxx20")],
            copts + (["-iquote."] if includes_itself else []) + (_COLD if cold else []) + _in_fuzzers(_fuzzing_copts(harness, parses)),
        ))
    )

def sw_binary(name, deps = [], copts = [], **kwargs):
    """A program.

    Args:
      name: the target's name.
      deps: as for cc_binary.
      copts: as for cc_binary.
      **kwargs: passed to cc_binary.
    """
    cc_binary(name = name, **(kwargs | _common("library", deps, copts)))

def sw_test(name, srcs = None, deps = [], size = "small", optimize = False, **kwargs):
    """A GoogleTest program.

    Args:
      name: the target's name.
      srcs: NAME.cc by default.
      deps: what it needs besides GoogleTest.
      size: as for cc_test.
      optimize: whether the test's own loops are worth tripling its compile time.
      **kwargs: passed to cc_test.
    """
    cc_test(
        name = name,
        size = size,
        srcs = srcs or [name + ".cc"],
        **(kwargs | _common(
            "library" if optimize else "test",
            deps + ["@googletest//:gtest", "@googletest//:gtest_main"],
            [] if optimize else UNOPTIMISED,
        ))
    )

def _no_precompiled_header_impl(_ctx):
    return [platform_common.TemplateVariableInfo({"PRECOMPILED": ""})]

_no_precompiled_header = rule(implementation = _no_precompiled_header_impl)

# buildifier: disable=unnamed-macro
def precompiled_flags(variants):
    """Declares the flags through which --config=prebuilt supplies precompiled headers.

    Args:
      variants: the names that `precompiled` may have.
    """
    _no_precompiled_header(name = "no_precompiled_header")
    for variant in variants:
        flag = "precompiled_" + variant
        native.label_flag(name = flag, build_setting_default = ":no_precompiled_header", visibility = ["//visibility:public"])
        cc_library(name = flag + "_input", textual_hdrs = [flag], tags = ["manual"], visibility = ["//visibility:public"])
