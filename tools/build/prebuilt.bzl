"""The libraries of environment.yml as repositories, under the labels of the Bazel registry."""

load(":prebuilt_toolchain.bzl", "prebuilt_toolchain", "toolchain_prefix")

# Each Abseil target that we use, with its headers, so that layering_check holds us to the same
# dependencies as the registry's Abseil would. A target not listed with headers has NAME.h.
_ABSEIL = {
    "algorithm": {"container": []},
    "base": {
        "core_headers": ["attributes.h", "macros.h", "optimization.h", "thread_annotations.h"],
        "no_destructor": [],
    },
    "cleanup": {"cleanup": []},
    "container": {
        "btree": ["btree_map.h", "btree_set.h"],
        "flat_hash_map": [],
        "flat_hash_set": [],
        "inlined_vector": [],
    },
    "crc": {"crc32c": []},
    "functional": {"any_invocable": [], "function_ref": []},
    "log": {"absl_check": []},
    "numeric": {"int128": []},
    "status": {"status": [], "statusor": []},
    "strings": {
        "str_format": [],
        "string_view": [],
        "strings": [
            "ascii.h",
            "escaping.h",
            "match.h",
            "numbers.h",
            "str_cat.h",
            "str_join.h",
            "str_replace.h",
            "str_split.h",
            "strip.h",
            "substitute.h",
        ],
    },
    "time": {"time": ["clock.h", "time.h"]},
    "types": {"span": []},
}

_BUILD_HEADER = """load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])
"""

def _library(name, **attributes):
    fields = "".join(["    %s = %r,\n" % field for field in attributes.items()])
    return "\ncc_library(\n    name = %r,\n%s)\n" % (name, fields)

def _files(ctx, folder):
    """Paths of all files under a folder, relative to it."""
    return ctx.execute(["find", "-L", folder, "-type", "f", "-printf", "%P\\n"]).stdout.splitlines()

def _linkopts(prefix, libraries):
    # By path: a search path into the prefix would also capture the consumer's own -l options.
    paths = ["%s/lib/lib%s" % (prefix, library if library.endswith(".a") else library + ".so") for library in libraries]
    return ["-Wl,-rpath,%s/lib" % prefix, "-Wl,--push-state,--as-needed"] + paths + ["-Wl,--pop-state"]

def _module_file(ctx):
    # Lets a consumer's test pass this repository to --override_module.
    ctx.file("MODULE.bazel", """module(name = %r)

bazel_dep(name = "rules_cc", version = "0.2.17")
""" % ctx.name)

def _prebuilt_library_impl(ctx):
    prefix = toolchain_prefix(ctx)
    headers = []
    for entry in ctx.attr.headers:
        source = "%s/include/%s" % (prefix, entry)
        ctx.symlink(source, "include/" + entry)
        found = [entry] if entry.endswith(".h") else [entry + "/" + f for f in _files(ctx, source)]
        headers += ["include/" + header for header in sorted(found)]
    ctx.file("BUILD", _BUILD_HEADER + "".join([
        _library(name, textual_hdrs = headers, includes = ["include"], linkopts = _linkopts(prefix, libraries))
        for name, libraries in ctx.attr.targets.items()
    ]))
    _module_file(ctx)

_prebuilt_library = repository_rule(
    implementation = _prebuilt_library_impl,
    attrs = {
        "headers": attr.string_list(doc = "Files and folders under include/."),
        "targets": attr.string_list_dict(doc = "The libraries of each target: NAME is shared, and NAME.a is static."),
    },
    environ = ["STRIDEWISE_TOOLCHAIN"],
)

def _prebuilt_abseil_impl(ctx):
    prefix = toolchain_prefix(ctx)
    ctx.symlink(prefix + "/include/absl", "include/absl")
    libraries = sorted([
        entry.basename[len("lib"):-len(".so")]
        for entry in ctx.path(prefix + "/lib").readdir()
        if entry.basename.startswith("libabsl_") and entry.basename.endswith(".so")
    ])
    ctx.file("BUILD", _BUILD_HEADER + _library(
        "everything",
        textual_hdrs = sorted(["include/absl/" + f for f in _files(ctx, prefix + "/include/absl")]),
        includes = ["include"],
        linkopts = _linkopts(prefix, libraries),
    ))
    for package, targets in _ABSEIL.items():
        ctx.file("absl/%s/BUILD" % package, _BUILD_HEADER + "".join([
            _library(
                name,
                textual_hdrs = ["//:include/absl/%s/%s" % (package, h) for h in headers or [name + ".h"]],
                deps = ["//:everything"],
            )
            for name, headers in targets.items()
        ]))
    _module_file(ctx)

_prebuilt_abseil = repository_rule(
    implementation = _prebuilt_abseil_impl,
    environ = ["STRIDEWISE_TOOLCHAIN"],
)

_COMMON_HEADERS = [
    "algorithm",
    "atomic",
    "cmath",
    "filesystem",
    "fstream",
    "functional",
    "immintrin.h",
    "map",
    "memory",
    "mutex",
    "numeric",
    "set",
    "span",
    "sstream",
    "thread",
    "vector",
    "absl/container/inlined_vector.h",
    "absl/functional/any_invocable.h",
    "absl/functional/function_ref.h",
    "absl/status/statusor.h",
    "absl/strings/str_cat.h",
    "absl/strings/str_format.h",
    "absl/strings/str_join.h",
    "absl/strings/str_split.h",
    "absl/time/time.h",
]

_INTERPRETER_HEADERS = ["list", "unordered_map"]

def _precompiled_impl(ctx):
    layering = ["-fmodules-strict-decluse"]
    test_headers = ["gmock/gmock.h", "gtest/gtest.h"]
    variants = {
        "interpreter": (_INTERPRETER_HEADERS, layering + ["-O2", "-march=x86-64-v3", "-ffp-contract=off", "-fno-math-errno"]),
        "library": (["nlohmann/json.hpp"], layering),
        "python": ([], layering + ["-Os", "-fvisibility=hidden"]),
        "test": (test_headers, layering + ["-O0"]),
        "tidy": (test_headers, ["-w", "-fdelayed-template-parsing"]),
    }
    ctx.file("BUILD", 'load("@stridewise//tools/build:precompiled.bzl", "precompiled_header")\n' + "".join([
        "precompiled_header(name = %r, headers = %r, copts = %r, include = %r, visibility = %r)\n" %
        (name, _COMMON_HEADERS + headers, copts, toolchain_prefix(ctx) + "/include", ["//visibility:public"])
        for name, (headers, copts) in variants.items()
    ]))

_precompiled = repository_rule(implementation = _precompiled_impl, environ = ["STRIDEWISE_TOOLCHAIN"])

def _generated_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)
        ctx.file(path.rpartition("/")[0] + "/BUILD" if "/" in path else "BUILD")
    ctx.file("MODULE.bazel", "module(name = %r)\n" % ctx.name)

_generated = repository_rule(implementation = _generated_impl, attrs = {"files": attr.string_dict()})

def _native_rules(*names):
    return "".join(["def %s(**kwargs):\n    native.%s(**kwargs)\n\n" % (name, name) for name in names])

# buildifier: disable=unnamed-macro
def prebuilt_repositories():
    """Defines the compiler, every library, and stand-ins for the rule sets that Bazel would download."""
    prebuilt_toolchain(name = "prebuilt_toolchain")
    _precompiled(name = "precompiled")
    _prebuilt_abseil(name = "abseil-cpp")
    _prebuilt_library(name = "cutlass", headers = ["cute", "cutlass"], targets = {"cutlass": []})
    _prebuilt_library(name = "dlpack", headers = ["dlpack"], targets = {"dlpack": []})
    _prebuilt_library(name = "google_benchmark", headers = ["benchmark"], targets = {"benchmark": ["benchmark"]})
    _prebuilt_library(
        name = "googletest",
        headers = ["gmock", "gtest"],
        targets = {"gtest": ["gmock", "gtest"], "gtest_main": ["gmock_main", "gmock", "gtest"]},
    )
    _prebuilt_library(
        name = "highway",
        headers = ["hwy"],
        targets = {"hwy": ["hwy"]},
    )
    _prebuilt_library(name = "lz4", headers = ["lz4.h"], targets = {"lz4": ["lz4.a"]})
    _prebuilt_library(name = "nlohmann_json", headers = ["nlohmann"], targets = {"json": []})
    _prebuilt_library(name = "rapidcheck", headers = ["rapidcheck", "rapidcheck.h"], targets = {"rapidcheck": ["rapidcheck"]})
    _prebuilt_library(name = "zstd", headers = ["zstd.h", "zstd_errors.h"], targets = {"zstd": ["zstd.a"]})

    _generated(name = "rules_cc", files = {
        "cc/builtin.bzl": "BuiltinCcInfo = CcInfo\n",
        "cc/defs.bzl": 'load(":builtin.bzl", "BuiltinCcInfo")\n\nCcInfo = BuiltinCcInfo\n\n' + _native_rules(
            "cc_binary",
            "cc_import",
            "cc_library",
            "cc_test",
            "cc_toolchain",
            "cc_toolchain_suite",
        ),
    })
    _generated(name = "rules_python", files = {
        "python/defs.bzl": _native_rules("py_binary", "py_library", "py_runtime", "py_test"),
    })
    _generated(name = "bazel_skylib", files = {
        "bzl_library.bzl": "def bzl_library(**_kwargs):\n    pass\n",
        "lib/paths.bzl": "paths = struct()\n",
        "rules/common_settings.bzl": "BuildSettingInfo = provider()\n",
    })
