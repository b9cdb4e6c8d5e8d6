# Writes the Nth C++ block of each PAGE.md to FOLDER/PAGE_N.inc, and fails if no test includes one.
#
#   awk -v folder=FOLDER -f extract.awk TEST.cc... PAGE.md...

FILENAME ~ /\.cc$/ {
  if ($1 == "#include") included[$2] = 1
  next
}

FNR == 1 {
  page = FILENAME
  gsub(/.*\/|\.md$/, "", page)
  count = 0
}

/^```$/ { output = "" }

output != "" { print >output }

/^```cpp$/ {
  name = page "_" ++count ".inc"
  if (!(("\"stridewise/docs/" name "\"") in included)) {
    printf "%s:%d: no test includes this block, %s: see docs/BUILD\n", FILENAME, FNR, name >"/dev/stderr"
    failed = 1
  }
  output = folder "/" name
  # So that the compiler's messages point into the page.
  printf "#line %d \"%s\"\n", FNR + 1, FILENAME >output
}

END { exit failed }
