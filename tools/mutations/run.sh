#!/usr/bin/env bash
# Plants each fault of faults/ in a scratch copy of the checkout, one at a time, and requires both
# RapidCheck and libFuzzer to find it. docs/evidence.md has the rules and the format of a fault.
set -euo pipefail

usage="Usage: tools/mutations/run.sh [--check] [--seconds=60] [--seed=1] [NAME...]

  --check      only check that the faults still apply
  --seconds=N  the processor time that each engine gets for each fault
  --seed=N     the seed of both engines
  NAME...      faults of tools/mutations/faults; by default, all"

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)
faults=$root/tools/mutations/faults

die() {
  echo "mutations: $*" >&2
  exit 2
}

check_only=false seconds=60 seed=1 names=()
for argument; do
  case $argument in
    --check) check_only=true ;;
    --seconds=* | --seed=*)
      [[ $argument =~ ^--([a-z]+)=([1-9][0-9]{0,8})$ ]] || die "$argument needs a positive number"
      declare "${BASH_REMATCH[1]}=${BASH_REMATCH[2]}"
      ;;
    --help) echo "$usage" && exit ;;
    -*) die "no flag $argument"$'\n'"$usage" ;;
    *) names+=("$(basename -- "$argument" .fault)") ;;
  esac
done
if ((${#names[@]} == 0)); then
  for file in "$faults"/*.fault; do names+=("$(basename -- "$file" .fault)"); done
fi

# parse NAME: sets `property`, and for each edit an entry of `paths`, `olds` and `news`.
parse() {
  local file=$faults/$1.fault line number=0
  [[ -f $file ]] || die "no fault $1 in $faults"
  property='' paths=() olds=() news=()
  while IFS= read -r line || [[ -n $line ]]; do
    line=${line%$'\r'}
    ((++number > 1)) || line=${line#$'\xEF\xBB\xBF'}
    if [[ $line =~ ^property:\ (//[[:alnum:]_/]*:[[:alnum:]_]+)$ ]]; then
      property=${BASH_REMATCH[1]}
    elif [[ $line == 'file: '* && /${line#file: }/ != */../* ]]; then
      paths+=("${line#file: }") olds+=('') news+=('')
    elif [[ $line == [-+\ ]* && ${#paths[@]} -gt 0 ]]; then
      [[ $line == +* ]] || olds[-1]+=$'\n'${line:1}
      [[ $line == -* ]] || news[-1]+=$'\n'${line:1}
    elif [[ -n $line && $line != '#'* ]]; then
      die "$file:$number: expected a comment, 'property: //LABEL', 'file: PATH' or an edit"
    fi
  done <"$file"
  [[ -n $property && ${#paths[@]} -gt 0 ]] || die "$file needs a property and a file"
}

# mutated TREE INDEX: prints the file of that edit with the edit made, or else why it cannot be.
mutated() {
  local path=${paths[$2]} old=${olds[$2]:1} new=${news[$2]:1} text
  [[ -f $1/$path ]] || { echo "$path does not exist" && return 1; }
  [[ $old != "$new" ]] || { echo "it changes nothing in $path" && return 1; }
  text=$(tr -d '\r' <"$1/$path")
  [[ $text == *"$old"* ]] || { echo "its text is not in $path" && return 1; }
  [[ $text != *"$old"*"$old"* ]] || { echo "its text is in $path twice" && return 1; }
  printf '%s\n' "${text/"$old"/"$new"}"
}

stale=0
for name in "${names[@]}"; do
  parse "$name"
  package=${property%:*}
  if ! grep -qsF "\"${property#*:}\"" "$root/${package#//}/BUILD"; then
    echo "$name does not apply: there is no $property" && stale=1
  fi
  for index in "${!paths[@]}"; do
    reason=$(mutated "$root" "$index") || { echo "$name does not apply: $reason" && stale=1; }
  done
done
# A property that has never caught a fault may be unable to.
while IFS=: read -r build name; do
  if ! grep -qrE "^property: //${build%/BUILD}:$name\b" "$faults"; then
    echo "//${build%/BUILD}:$name has no planted fault" && stale=1
  fi
done < <(git -C "$root" grep --untracked -A1 -E '^sw_(property|layout_check)\($' -- {proptest,tools}/'*BUILD' |
  sed -nE 's/^(.*BUILD)- +name = "(.*)",$/\1:\2/p')
((stale == 0)) || exit 1
if $check_only; then echo "All ${#names[@]} faults apply." && exit; fi

scratch=$(mktemp -d)
tree=$scratch/tree log=$scratch/log
bazel() { (cd "$tree" && ./bazelw --output_base="$scratch/output" "$@"); }
trap 'bazel shutdown &>/dev/null || true; chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
mkdir "$tree" "$scratch/tmp"
{
  git -C "$root" ls-files -z --cached --others --exclude-standard
  if [[ -e $root/user.bazelrc ]]; then printf 'user.bazelrc\0'; fi
} | tar -c -C "$root" --null --ignore-failed-read -T - | tar -x -C "$tree"
cp -R "$tree" "$scratch/pristine"

# build FOLDER: puts both programs of the property there, as `test` and `fuzzer`. They stay out of
# the disk cache, which one run would otherwise grow by gigabytes.
build() {
  local engine program=${property#//}
  bazel build --noshow_progress --modify_execution_info=CppLink=+no-cache \
    "$property"_{test,fuzzer} &>"$log" || return
  rm -rf "$1" && mkdir -p "$1"
  for engine in test fuzzer; do cp -L "$tree/bazel-bin/${program/://}_$engine" "$1/$engine"; done
}

# limited COMMAND...: runs it into the log, and sets `spent`. The limit is on processor time, so that
# a busy machine gives the same verdicts; the one on the clock only ends a program that is stuck.
limited() {
  local status=0 TIMEFORMAT='%U %S'
  { time { (
    ulimit -c 0 -t "$seconds"
    export TMPDIR=$scratch/tmp ASAN_OPTIONS=symbolize=0
    exec timeout --foreground --signal=KILL $((20 * seconds)) "$@"
  ) </dev/null &>"$log"; }; } 2>"$scratch/time" || status=$?
  spent=$(tr , . <"$scratch/time" | LC_ALL=C awk 'END { printf "%.1f", $1 + $2 }')
  return "$status"
}

# These two look for a case that fails the mutant, and set `replay` to the flags that run it.
search_test() {
  local report pattern="-- (--kernel=[[:alnum:]_]+) --only='([^']*)'"
  # The short run gives each property of the target a turn.
  if limited "$scratch/mutant/test" --runs=1000 --seed="$seed"; then
    limited "$scratch/mutant/test" --runs=2000000000 --seed="$seed" || true
  fi
  report=$(tr -d '\0' <"$log")
  if [[ $report =~ $pattern ]]; then # One of the layout checker's systematic cases.
    replay=("${BASH_REMATCH[1]}" "--only=${BASH_REMATCH[2]}")
  else
    [[ $report =~ --replay=[0-9a-f]* ]] && replay=("${BASH_REMATCH[0]}")
  fi
}

search_fuzzer() {
  rm -f "$scratch/finding"
  limited "$scratch/mutant/fuzzer" -max_len=1024 -entropic_scale_per_exec_time=1 -seed="$seed" \
    -exact_artifact_path="$scratch/finding" || true
  [[ -e $scratch/finding ]] && replay=("--replay=$(od -An -v -tx1 "$scratch/finding" | tr -d ' \n')")
}

# judge ENGINE: prints the time that it took to catch the fault, or why that does not count.
judge() {
  "search_$1" || { echo "SURVIVED $spent s" && return 1; }
  local took=$spent
  if ! limited "$clean/$1" "${replay[@]}"; then
    echo "FAILS WITHOUT THE FAULT: ${replay[*]}" && return 1
  elif limited "$scratch/mutant/$1" "${replay[@]}"; then
    echo "DOES NOT REPLAY: ${replay[*]}" && return 1
  fi
  echo "$took s"
}

row() { printf '%-48s %-16s %s\n' "$@"; }

row Fault RapidCheck libFuzzer
caught=0
for name in "${names[@]}"; do
  parse "$name"
  clean=$scratch/clean/${property//[\/:]/_}
  [[ -e $clean ]] || build "$clean" || die "$property does not build:"$'\n'"$(tail -n 30 "$log")"
  for index in "${!paths[@]}"; do
    mutated "$tree" "$index" >"$scratch/edited" || die "$name: $(<"$scratch/edited")"
    cp "$scratch/edited" "$tree/${paths[index]}"
  done
  if build "$scratch/mutant"; then
    both=1
    rapidcheck=$(judge test) || both=0
    libfuzzer=$(judge fuzzer) || both=0
    caught=$((caught + both))
    row "$name" "$rapidcheck" "$libfuzzer"
  else
    row "$name" "DOES NOT COMPILE" ""
    tail -n 30 "$log" >&2
  fi
  for path in "${paths[@]}"; do cp "$scratch/pristine/$path" "$tree/$path"; done
done
echo "Both engines caught $caught of ${#names[@]} faults."
((caught == ${#names[@]}))
