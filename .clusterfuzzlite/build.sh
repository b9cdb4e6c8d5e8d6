#!/usr/bin/env bash
# Builds the fuzzers into $OUT for ClusterFuzzLite and OSS-Fuzz, which start it in the checkout.
# Arguments go to //fuzz, to choose among them: --only=NAME, say.
#
# It takes their sanitizer, flags and engine, but the compiler of environment.yml and not $CXX: the
# pinned libraries are built for libstdc++, and travel with the fuzzers in $OUT/lib.
set -euo pipefail

refuse() {
  echo "build.sh: $*" >&2
  exit 1
}
: "${OUT:?}" "${WORK:?}" "${SANITIZER:?}" "${CXXFLAGS:?}" "${LIB_FUZZING_ENGINE:?}"
[[ $SANITIZER =~ ^(address|undefined|coverage)$ ]] ||
  refuse "the sanitizer $SANITIZER is not supported; address, undefined and coverage are"
[[ ${FUZZING_ENGINE:-libfuzzer} == libfuzzer ]] || refuse "only libFuzzer is supported"
[[ ${ARCHITECTURE:-x86_64} == x86_64 ]] || refuse "only x86_64 is supported"

# The first tells tools/build/fuzzing.bzl to add no flags of its own. .bazelrc explains the second.
flags=(--copt=-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION --copt=-DNDEBUG_SANITIZER)
read -ra words <<<"$CXXFLAGS"
for word in "${words[@]}" -fno-sanitize=vptr,function; do
  case $word in
    -stdlib=*) ;;
    -Wl,*) flags+=("--linkopt=$word") ;;
    *) flags+=("--copt=$word" "--linkopt=$word") ;;
  esac
done
read -ra words <<<"$LIB_FUZZING_ENGINE"
# Their flags may name warnings of a newer clang.
flags+=("${words[@]/#/--linkopt=}" --copt=-w --platform_suffix=oss-fuzz)

listing=$(./bazelw run --noshow_progress --experimental_convenience_symlinks=ignore //fuzz -- --list "$@")
mapfile -t labels < <(awk '{ print $2 }' <<<"$listing")
./bazelw build "${flags[@]}" --skip_incompatible_explicit_targets --show_result=0 \
  --experimental_convenience_symlinks=ignore "${labels[@]}"
bin=$(./bazelw info "${flags[@]}" bazel-bin)
prefix=$(./bazelw exec printenv STRIDEWISE_TOOLCHAIN)

mkdir -p "$OUT/lib"
while read -r name label; do
  built=$bin/${label/://}
  [[ -e $built ]] || continue # It cannot be built here.
  program=$OUT/${name//./_}_fuzzer
  install -m 755 "$built" "$program"
  ldd "$built" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 { print $3 }' |
    xargs -r cp -Lf -t "$OUT/lib"
  # shellcheck disable=SC2016 # The loader expands it.
  ./bazelw exec patchelf --force-rpath --set-rpath '$ORIGIN/lib' "$program"
  printf '[libfuzzer]\nmax_len = 1024\n' >"$program.options"

  seeds=$(mktemp -d -p "$WORK")
  count=0
  while read -r tape; do
    count=$((count + 1))
    printf '%b' "$tape" >"$seeds/$count"
  done < <([[ ! -e $built.corpus ]] || sed -E 's/#.*//; s/[^0-9a-fA-F]//g; /^$/d; s/../\\x&/g' "$built.corpus")
  rm -f "${program}_seed_corpus.zip"
  if ((count > 0)); then zip -qjr "${program}_seed_corpus.zip" "$seeds"; fi
  rm -r "$seeds"
done <<<"$listing"

# Their report looks under $OUT for each source, by the path that the compiler saw.
if [[ $SANITIZER == coverage ]]; then
  mkdir -p "$OUT/proc/self/cwd"
  cd "$(./bazelw info execution_root)"
  {
    find -L . \( -path './bazel-*' -o -path ./external \) -prune -o \
      -regextype egrep -regex '.*\.(h|cc|cu|cuh)' -print0
    find -L bazel-out/*oss-fuzz* -path '*/_virtual_includes/*' -type f -print0
  } | xargs -0 cp -Lf --parents --no-preserve=mode -t "$OUT/proc/self/cwd"
fi
