#include "stridewise/proptest/replay.h"

#include <optional>
#include <ostream>
#include <string>

#include "absl/strings/escaping.h"
#include "stridewise/proptest/corpus.h"

namespace stridewise::proptest {
namespace {

absl::string_view bazel_command = "./bazelw";

// A step may quote fuzzed bytes, which must not reach a terminal as control codes.
std::string Printable(absl::string_view text) {
  std::string result;
  for (const char& c : text) {
    result += c >= ' ' && c <= '~' ? std::string(1, c) : absl::CHexEscape({&c, 1});
  }
  return result;
}

int Refuse(const absl::Status& status, std::ostream& out) {
  out << status.message() << '\n';
  return 2;
}

}  // namespace

void SetBazelCommand(absl::string_view command) { bazel_command = command; }

bool Replay(const Property& property, Tape tape, absl::string_view suffix, std::ostream& out) {
  out << "Replay: " << bazel_command << " run " << property.target << suffix
      << " -- --replay=" << FormatTape(tape) << "\n\n"
      << std::flush;
  const auto print = [&](absl::string_view step) {
    out << "    " << Printable(step) << '\n' << std::flush;
  };
  Source source(tape, {.on_log = print});
  const absl::Status status = property.check(source);
  out << '\n'
      << property.name << (status.ok() ? " holds" : " FAILED: ") << Printable(status.message())
      << '\n'
      << std::flush;
  return status.ok();
}

int ReplayHex(const Property& property, absl::string_view hex, absl::string_view suffix,
              std::ostream& out) {
  const auto tape = ParseTape(hex);
  if (!tape.ok()) return Refuse(tape.status(), out);
  return Replay(property, *tape, suffix, out) ? 0 : 1;
}

int ReplayCorpus(const Property& property, const std::string& path, absl::string_view suffix,
                 std::ostream& out) {
  const auto tapes = ReadCorpus(path);
  if (!tapes.ok()) return Refuse(tapes.status(), out);
  if (tapes->empty()) return Refuse(InvalidArgument(path, " holds no tape"), out);
  for (const auto& tape : *tapes) {
    out << FormatTape(tape) << '\n' << std::flush;  // Names the culprit if it crashes.
    Source source(tape);
    if (!property.check(source).ok()) {
      Replay(property, tape, suffix, out);
      return 1;
    }
  }
  out << property.name << " holds for " << tapes->size() << " tapes\n" << std::flush;
  return 0;
}

}  // namespace stridewise::proptest
