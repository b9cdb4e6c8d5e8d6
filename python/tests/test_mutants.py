"""Which operators tools/mutations/mutants.py changes."""

from mutants import mutants_of

SOURCE = """#if A && B
// a + b
static_assert(kA <
              kB + 1);
int* Least(std::vector<int>& v, char c /* x - y */) {
  if (c == '"' && v[0] <= 1) Log("a \\" * b");
}
"""


def test_only_operators_of_code_are_changed():
    mutants = list(mutants_of("a.cc", SOURCE))
    assert [mutant.operator for mutant in mutants] == [" == ", " && ", " <= "]
    assert mutants[2].applied(SOURCE) == SOURCE.replace("<= 1", "< 1")
    assert mutants[0].describe(SOURCE).startswith("a.cc:6: was `==`: if (c« != '\"' && v[0]")
