#!/usr/bin/env bash
# Builds and runs both consumer projects from outside the checkout: the Bzlmod one through a git URL
# with the system's g++, the WORKSPACE one with clang. Neither sees our .bazelrc or bazelw.
#
#   examples/check_consumers.sh [--quick]
#
# With --quick it analyses every target, but builds only the programs that need no kernel.
#
# It needs no network. Bazel's override flags put the toolchain's prebuilt libraries where the
# downloads would go, as a consumer would put its own Abseil.
set -euo pipefail

case $* in
  '') quick=false ;;
  --quick) quick=true ;;
  *) echo "Usage: examples/check_consumers.sh [--quick]" >&2 && exit 2 ;;
esac

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=tools/build/conda.sh
source "$root/tools/build/conda.sh"
cd "$root"

libraries=(abseil-cpp cutlass dlpack highway lz4 nlohmann_json rapidcheck rules_cc zstd)
./bazelw build --nobuild --noshow_progress //core/... @cutlass @dlpack @lz4 @nlohmann_json//:json @rapidcheck @zstd  # Generates them.
prebuilt=$(./bazelw info output_base)/external
prefix=$(./bazelw exec printenv STRIDEWISE_TOOLCHAIN)

scratch=$(mktemp -d)
trap '[[ ! -e $PWD.rc ]] || bazel shutdown; chmod -R u+w "$scratch" && rm -rf "$scratch"' EXIT
cp -r examples/bzlmod examples/workspace "$scratch"
mkdir "$scratch/stridewise" "$scratch/registry"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - |
  tar -x -C "$scratch/stridewise"
git -C "$scratch/stridewise" init --quiet
git -C "$scratch/stridewise" add --all
git -C "$scratch/stridewise" -c user.name=check -c user.email=check@localhost commit --quiet -m snapshot

fail() {
  echo "check_consumers: $*" >&2
  exit 1
}

# A user's `bazel`. The flags that keep it offline are in PROJECT.rc, beside the project's folder.
mkdir "$scratch/bin"
cat >"$scratch/bin/bazel" <<SCRIPT
#!/usr/bin/env bash
JAVA_HOME=${prefix@Q}/lib/jvm exec ${prefix@Q}/bin/bazel-real --nohome_rc --max_idle_secs=120 \\
  --output_user_root=${prefix@Q}/share/bazel --output_base="\$PWD.out" --bazelrc="\$PWD.rc" "\$@"
SCRIPT
chmod +x "$scratch/bin/bazel"
export PATH=$scratch/bin:$PATH

# configure FLAG...: writes that file for the current project.
configure() {
  printf 'common "%s"\n' "$@" --repository_disable_download --noshow_progress \
    --disk_cache="$(stridewise_cache)/disk" --incompatible_strict_action_env >"$PWD.rc"
}

# run NAME ARGUMENT...
run() { bazel run "//:$1" -- "${@:2}"; }

# check_layouts SOURCE SED_SCRIPT NAME ARGUMENT...: the program passes, and once the script has
# planted a bug in the source, fails with a reproducer.
check_layouts() {
  run "${@:3}" >layouts.txt 2>&1 || fail "$3 failed: $(cat layouts.txt)"
  sed -i "$2" "$1"
  if run "${@:3}" >layouts.txt 2>&1; then fail "$3 missed the planted bug"; fi
  grep -m1 'bazel run //:.*_test -- --kernel=' layouts.txt || fail "no reproducer in: $(cat layouts.txt)"
}

check_project() {
  local found
  bazel build --nobuild //...
  if ! $quick; then
    run main >output.txt
    diff expected.txt output.txt || fail "$PWD printed something else"
  fi

  bazel aquery 'mnemonic("CppCompile|CppLink", deps(//:main))' >actions.txt
  grep -q 'stridewise.*/core/ops/copy.cc' actions.txt || fail "the list of actions lacks Stridewise"
  if found=$(grep -ioE -m3 -- '-Werror\b|-Wshadow|[a-z_/]*(cuda|python|/mpi|rapidcheck|googletest)[a-z_/]*' actions.txt); then
    fail "these leaked into $PWD: $found"
  fi
}

# sources_of TARGET: the sources of Stridewise that it compiles.
sources_of() {
  bazel aquery "mnemonic(CppCompile, deps(@stridewise//$1))" |
    sed -n 's|^action .Compiling \(core/.*\).$|\1|p'
}

echo "== Bzlmod, through a git URL, with $(g++ --version | head -n 1)"
cd "$scratch/bzlmod"
commit=$(git -C "$scratch/stridewise" rev-parse HEAD)
sed -i -e 's/^local_path_override/git_override/' \
  -e "s|path = \"../..\"|remote = \"file://$scratch/stridewise\", commit = \"$commit\"|" MODULE.bazel
offline=(--registry="file://$scratch/registry" --lockfile_mode=off --noenable_workspace --repo_env=CC=gcc)
for name in "${libraries[@]}"; do offline+=(--override_module="$name=$prebuilt/$name"); done
# Bazel's own modules. It ships `platforms`, and a C++ build reads nothing of the others.
cp -rL "$prebuilt/platforms" "$scratch/platforms"
chmod -R u+w "$scratch/platforms"
cat >"$scratch/platforms/MODULE.bazel" <<'MODULE'
module(name = "platforms")
use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")
MODULE
# Its own BUILD file loads rules_license, and a fuzzer needs only this of it.
cat >"$scratch/platforms/BUILD" <<'BUILD'
package(default_visibility = ["//visibility:public"])
constraint_setting(name = "incompatible_setting")
constraint_value(name = "incompatible", constraint_setting = ":incompatible_setting")
BUILD
offline+=(--override_module="platforms=$scratch/platforms")
for name in apple_support buildozer protobuf rules_java rules_license rules_proto rules_python zlib; do
  mkdir "$scratch/$name"
  echo "module(name = '$name')" >"$scratch/$name/MODULE.bazel"
  offline+=(--override_module="$name=$scratch/$name")
done
configure "${offline[@]}"
check_project
[[ $(run views) == "sizes (2), strides (3), offset 2" ]] || fail "the view is of another layout"
count=$(sources_of core/tensor | wc -l)
((count > 0 && count <= 15)) || fail "a Tensor needs $count sources, and may have at most 15"
features=$(sources_of core/safetensors | cut -d/ -f2 | sort -u | xargs)
[[ $features == *safetensors* && ! $features =~ attention|embedding|matmul|mx ]] ||
  fail "reading safetensors compiles $features"
if ! $quick; then
  check_layouts rms_norm.h 's/y_stride + j/columns + j/' rms_norm_layouts_test
  [[ $(run on_executor) == "tensor([1, 4, 9], "* ]] || fail "the host executor gave something else"
  bazel build --skip_incompatible_explicit_targets --@stridewise//cuda:archs=80 //:on_gpu
fi

echo "== Without C++20"
rm .bazelrc
if bazel build --keep_going //:main 2>errors.txt; then fail "it built without C++20"; fi
if [[ $(grep -c 'error:' errors.txt) != 1 ]] || ! grep -q 'error:.*needs C++20' errors.txt; then
  fail "wanted one message about C++20, and got: $(cat errors.txt)"
fi

bazel shutdown

echo "== WORKSPACE, with clang"
cd "$scratch/workspace"
sed -i "s|path = \"../..\"|path = \"$scratch/stridewise\"|" WORKSPACE
offline=(--override_repository="clang=$prebuilt/prebuilt_toolchain" --extra_toolchains=@clang//:toolchain)
for name in "${libraries[@]}" bazel_skylib rules_python; do
  offline+=(--override_repository="$name=$prebuilt/$name")
done
configure "${offline[@]}"
check_project
"$root/examples/from_bug_to_test.sh"
if $quick; then echo "Both consumers are analysed, and their small programs work." && exit; fi
check_layouts negate.h 's/ + x->byte_offset//' negate_layouts_fuzzer -runs=5000 -seed=1
echo "Both consumers work."
