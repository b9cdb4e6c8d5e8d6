// The layout checker's engine, for stridewise.testing. That package knows PyTorch and NumPy; this
// file knows only addresses.

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "nanobind/nanobind.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"
#include "stridewise/core/base/status.h"
#include "stridewise/proptest/layouts/cases/perturbation_text.h"
#include "stridewise/proptest/layouts/checker.h"
#include "stridewise/proptest/layouts/examples.h"
#include "stridewise/proptest/layouts/json.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/errors.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using layouts::Ints;

constexpr double kSignalInterval = 0.02;

// Unlike HeldGil and ReleasedGil, these work on any thread, and a fork does not wait for them.
class Gil {
 public:
  Gil() : state_(EnterPython(PyGILState_Ensure)) {}
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;
  ~Gil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

class NoGil {
 public:
  NoGil() : thread_(PyEval_SaveThread()) {}
  NoGil(const NoGil&) = delete;
  NoGil& operator=(const NoGil&) = delete;
  ~NoGil() {
    EnterPython([&] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_;
};

template <typename T>
T Field(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

template <typename T>
std::optional<T> Optional(const nb::object& value) {
  return value.is_none() ? std::nullopt : std::optional(nb::cast<T>(value));
}

[[noreturn]] void Refuse(std::string_view reason) {
  Raise(InvalidArgument("check_layouts: ", reason));
}

void RefuseUnlessOk(const absl::Status& status) {
  if (!status.ok()) Refuse(status.message());
}

// From a _kinds.Memory.
layouts::View ParseView(nb::handle memory) {
  layouts::View view = {
      layouts::ElementType::Named(Field<std::string>(memory, "dtype"),
                                  Field<int64_t>(memory, "itemsize")),
      Field<Ints>(memory, "shape"), Field<Ints>(memory, "strides"),
      reinterpret_cast<std::byte*>(Field<uintptr_t>(memory, "address"))};  // NOLINT
  if (layouts::Count(view.sizes) > layouts::kMaxOperandBytes / view.type.size()) {
    Refuse("a tensor of shape " + layouts::FormatInts(view.sizes) + " has more than 256 MiB");
  }
  return view;
}

layouts::Contract ParseContract(nb::handle object) {
  layouts::Contract contract = {
      Field<bool>(object, "contiguous"), Field<bool>(object, "inner_contiguous"),
      Field<int64_t>(object, "alignment"), Field<int64_t>(object, "row_alignment")};
  for (const std::string& name : Field<std::vector<std::string>>(object, "skip")) {
    const std::optional<layouts::LayoutKind> kind = layouts::ParseLayoutKind(name);
    if (!kind.has_value()) {
      std::string message = "no kind of layout is named '" + name + "'. The kinds are";
      for (const auto known : layouts::kAllLayoutKinds) (message += ' ') += LayoutKindName(known);
      Refuse(message);
    }
    contract.skip.push_back(*kind);
  }
  RefuseUnlessOk(Validate(contract));
  return contract;
}

// Forwards to a _subject.Subject. The first exception that escapes from there ends the check.
class PythonFrontEnd : public layouts::FrontEnd {
 public:
  explicit PythonFrontEnd(nb::handle subject) : subject_(subject) {}

  void RaiseAny() const {
    if (error_ != nullptr) std::rethrow_exception(error_);
  }

  template <typename Body>
  void InPython(Body body) {
    const Gil gil;
    try {
      body();
    } catch (const std::exception&) {
      if (error_ == nullptr) error_ = std::current_exception();
    }
  }

  void Call(layouts::Invocation& invocation) override {
    InPython([&] { CallWithGil(invocation); });
    if (error_ == nullptr || !in_child_) return;
    const Gil gil;
    try {
      std::rethrow_exception(std::exchange(error_, nullptr));
    } catch (const std::exception& error) {
      invocation.refusal = error.what();
    }
  }

  int Fork() override {
    const Gil gil;
    PyOS_BeforeFork();
    const int child = fork();
    in_child_ = child == 0;
    in_child_ ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
    return child;
  }

  void Prepare() override {
    // Never released, so that thread-local state lasts from one call to the next.
    PyGILState_Ensure();
    InPython([&] { subject_.attr("prepare")(); });
    PyEval_SaveThread();
  }

  bool Interrupted() override {
    // Taking the GIL from a busy thread costs milliseconds.
    if (error_ == nullptr && layouts::Now() > next_check_) {
      InPython([] {
        if (PyErr_CheckSignals() != 0) nb::raise_python_error();
      });
      next_check_ = layouts::Now() + kSignalInterval;
    }
    return error_ != nullptr;
  }

  std::optional<layouts::Problem> Resize(const layouts::Problem& problem,
                                         const Ints& dims) override {
    return Crop(problem, dims);
  }

  std::string Reproducer(const layouts::Problem& problem, const layouts::Case& chosen) override {
    std::string text;
    InPython([&] {
      nb::list operands;
      for (size_t i = 0; i < chosen.size(); ++i) {
        const layouts::OperandSpec& operand = problem.operands[i];
        operands.append(
            nb::make_tuple(operand.name, operand.array.sizes, FormatPerturbations(chosen[i])));
      }
      text = nb::cast<std::string>(subject_.attr("reproducer")(operands));
    });
    return text;
  }

 private:
  void CallWithGil(layouts::Invocation& invocation) {
    using Memory = std::shared_ptr<const void>;
    const nb::capsule owner(new Memory(invocation.memory),
                            [](void* memory) noexcept { delete static_cast<Memory*>(memory); });
    nb::list places;
    for (const layouts::View& view : invocation.operands) {
      const int64_t high = ExtentOf(view.sizes, layouts::Placement{view.strides, view.offset}).high;
      places.append(nb::make_tuple(
          std::string(view.type.name()), reinterpret_cast<uintptr_t>(view.base),
          (high + 1) * view.type.size(), view.sizes, view.strides, view.offset, owner));
    }
    // It yields each result as soon as that exists, because backward may overwrite it.
    for (const nb::handle event :
         subject_.attr("call")(places, invocation.reference, invocation.junk)) {
      const auto kind = nb::cast<std::string>(event[0]);
      if (kind == "result") {
        invocation.results.push_back(layouts::Result::Of(
            nb::cast<std::string>(event[1]), ParseView(event[2]), nb::cast<bool>(event[3])));
      } else if (kind == "operand") {
        invocation.operands.at(nb::cast<size_t>(event[1])) = ParseView(event[2]);
      } else if (kind == "other") {
        invocation.others +=
            (invocation.others.empty() ? "" : ", ") + nb::cast<std::string>(event[1]);
      } else {
        invocation.refusal = nb::cast<std::string>(event[1]);
      }
    }
  }

  nb::handle subject_;
  std::exception_ptr error_;
  bool in_child_ = false;
  double next_check_ = 0;
};

layouts::Options ParseOptions(nb::handle object) {
  const layouts::Options options = {.rtol = Optional<double>(object.attr("rtol")),
                                    .atol = Optional<double>(object.attr("atol")),
                                    .deterministic = Field<bool>(object, "deterministic"),
                                    .combinations = Field<int64_t>(object, "combinations"),
                                    .seed = Field<uint64_t>(object, "seed"),
                                    .timeout = Field<double>(object, "timeout"),
                                    .time_limit = Field<double>(object, "time_limit"),
                                    .isolate = Field<bool>(object, "isolate")};
  RefuseUnlessOk(Validate(options));
  return options;
}

layouts::Problem ParseProblem(nb::handle subject, std::vector<bool>& declared) {
  layouts::Problem problem = {.has_reference = !subject.attr("reference").is_none()};
  for (const nb::handle example : subject.attr("examples")) {
    const auto name = Field<std::string>(example, "name");
    const layouts::View view = ParseView(example.attr("memory"));
    if (std::ssize(view.sizes) > layouts::kMaxOperandRank)
      Refuse(name + " has more than 16 dimensions");
    const auto role = layouts::ParseRole(nb::cast<std::string>(subject.attr("role")(name)));
    declared.push_back(role.has_value());
    problem.operands.push_back({.name = name,
                                .array = Gather(view),
                                .role = role.value_or(layouts::OperandRole::kInput),
                                .contract = ParseContract(subject.attr("contract")(name)),
                                .order = Field<Ints>(example, "order")});
    if (!Place(problem.operands.back(), {}).has_value()) {
      Refuse("the example for " + name + " breaks its contract");
    }
  }
  for (const nb::handle promise : subject.attr("promises")) {
    problem.promises.push_back({nb::cast<std::string>(promise[0]),
                                {nb::cast<std::string>(promise[1]),
                                 nb::cast<std::string>(promise[2]), nb::cast<bool>(promise[3])}});
  }
  return problem;
}

// The one case that the option `only` names, or null if the option is not set.
std::optional<layouts::Case> ParseOnly(nb::handle subject, const layouts::Problem& problem) {
  if (subject.attr("only").is_none()) return std::nullopt;
  layouts::Case chosen;
  for (const layouts::OperandSpec& operand : problem.operands) {
    const auto text = nb::cast<std::string>(subject.attr("only_layout")(operand.name));
    const std::optional<layouts::Perturbations> perturbations = layouts::ParsePerturbations(text);
    if (!perturbations.has_value() || !Place(operand, *perturbations).has_value()) {
      Refuse("'" + text + "' is not a layout that " + operand.name + " can have");
    }
    chosen.push_back(*perturbations);
  }
  return chosen;
}

std::string Check(nb::handle subject, nb::handle settings) {
  std::vector<bool> declared;
  layouts::Problem problem = ParseProblem(subject, declared);
  PythonFrontEnd front_end(subject);
  layouts::Checker checker(front_end, ParseOptions(settings));
  for (std::string& note : Field<std::vector<std::string>>(subject, "notes"))
    checker.Note(std::move(note));
  const auto name = Field<std::string>(subject, "name");

  std::optional<std::vector<std::string>> results;
  {
    const NoGil released;
    results = Learn(checker, problem, declared, [&](const std::string& gradient) {
      layouts::Contract contract;
      front_end.InPython([&] { contract = ParseContract(subject.attr("contract")(gradient)); });
      return contract;
    });
  }
  front_end.RaiseAny();
  std::optional<layouts::Case> only;
  if (results.has_value()) {
    only = ParseOnly(subject, problem);
    subject.attr("check_names")(*results);
  }
  layouts::Report report;
  {
    const NoGil released;
    if (only.has_value()) {
      checker.Try(problem, *only);
    } else if (results.has_value()) {
      checker.Explore(problem, /*combine=*/true);
    }
    report = std::move(checker).Finish(name, /*shrink=*/!only.has_value());
  }
  front_end.RaiseAny();
  return ToJson(report);
}

}  // namespace

void BindLayoutChecker(nb::module_& module) {
  module.def("_check_layouts", Check, nb::arg("subject"), nb::arg("settings"),
             "The engine of stridewise.testing.check_layouts. Returns the report as JSON.");
}

}  // namespace stridewise::python
