load("//tools/build:defs.bzl", "sw_library", "sw_test")

# A library that is built with a sanitizer cannot be loaded into a program that is not.
alias(
    name = "cuda_check",
    actual = select({
        "//tools/build:sanitized": ":left_out",
        "//conditions:default": ":if_there_is_a_toolkit",
    }),
    visibility = ["//tools/cli:__pkg__"],
)

alias(
    name = "if_there_is_a_toolkit",
    actual = select({
        "@stridewise_cuda_toolkit//:found": ":command",
        "//conditions:default": ":left_out",
    }),
)

sw_library(
    name = "left_out",
    srcs = ["left_out.cc"],
    hdrs = ["cuda_check.h"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

_PARTS = [
    "cuda_check",
    "options",
    "run",
    "stats",
]

sw_library(
    name = "command",
    srcs = [part + ".cc" for part in _PARTS],
    hdrs = [part + ".h" for part in _PARTS],
    deps = [
        "//core/base:status",
        "//core/internal:files",
        "//core/internal:json_writer",
        "//core/internal:text",
        "//cuda:counts",
        "//cuda/cudart:settings",
        "//cuda/cudart/preload:libraries",
        "//cuda/cudart/preload:session",
        "//cuda/interpreter",
        "//tools/support:child_process",
        "//tools/support:flags",
        "//tools/support:process",
        "//tools/support:table",
        "//tools/support:user_path",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)

# Built as a user would. A device link takes a second, so only the program that needs one has it.
genrule(
    name = "programs",
    testonly = True,
    srcs = [
        "testdata/hello.cu",
        "testdata/linked.cu",
        "testdata/scenarios.cu",
        "@stridewise_cuda_toolkit//:nvcc",
    ],
    outs = [
        "linked",
        "lz4_per_thread",
        "multiplies.so",
        "no_ptx",
        "scenarios",
        "static_runtime",
    ],
    cmd = """
nvcc="$(location @stridewise_cuda_toolkit//:nvcc) --no-device-link"
ptx=-gencode=arch=compute_80,code=compute_80
hello=$(location testdata/hello.cu)
$$nvcc $$ptx -cudart shared -lineinfo $(location testdata/scenarios.cu) -ldl -o $(location scenarios)
$$nvcc -gencode=arch=compute_80,code=sm_80 -cudart shared $$hello -o $(location no_ptx)
$$nvcc $$ptx --compress-mode=speed --default-stream=per-thread -c $$hello -o $(RULEDIR)/hello.o
$$nvcc -cudart shared $(RULEDIR)/hello.o -o $(location lz4_per_thread)
$$nvcc $(RULEDIR)/hello.o -o $(location static_runtime)
echo 'extern "C" int cublasSgemm_v2(); int Multiply() { return cublasSgemm_v2(); }' >$(RULEDIR)/multiplies.cc
$$nvcc -cudart none -shared -Xcompiler -fPIC $(RULEDIR)/multiplies.cc -o $(location multiplies.so)
relocatable="$(location @stridewise_cuda_toolkit//:nvcc) -rdc=true -arch=sm_80 -lineinfo"
$$relocatable -DLIBRARY -c $(location testdata/linked.cu) -o $(RULEDIR)/library.o
$$relocatable -cudart shared $(location testdata/linked.cu) $(RULEDIR)/library.o -o $(location linked)
""",
)

sw_test(
    name = "cuda_check_test",
    data = [
        "testdata/scenarios.cu",
        ":programs",
        "//tools:stridewise",
    ],
    target_compatible_with = select({
        "//tools/build:sanitized": ["@platforms//:incompatible"],
        "//conditions:default": [],
    }),
    deps = [
        "//tools/support:process",
        "@nlohmann_json//:json",
    ],
)
