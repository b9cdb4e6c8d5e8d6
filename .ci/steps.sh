# shellcheck shell=bash
# Runs and counts the steps of a CI script, from the checkout's root. All run, even if one fails.

passed=0
failures=()
log=$(mktemp)
trap 'rm -f "$log"; ./bazelw shutdown 2>/dev/null' EXIT

# step NAME COMMAND...: counts each test that Bazel or pytest reports, or else the step as one.
step() {
  local name=$1 start=$SECONDS status tests
  shift
  echo "==== $name"
  "$@" 2>&1 | tee "$log"
  status=${PIPESTATUS[0]}
  tests=$(awk '/^\/\/.* PASSED in / { n++ }
               match($0, /[0-9]+ passed.* in [0-9.]+s/) { n += substr($0, RSTART) }
               END { print n + 0 }' "$log")
  if ((status == 0 && tests == 0)); then tests=1; fi
  passed=$((passed + tests))
  if ((status != 0)); then failures+=("$name"); fi
  echo "==== $name: status $status after $((SECONDS - start)) s"
}

# Prints the totals, and fails if a step did.
finish() {
  for name in "${failures[@]}"; do echo "FAILED: $name"; done
  echo "$passed passed, ${#failures[@]} failed"
  ((${#failures[@]} == 0))
}
