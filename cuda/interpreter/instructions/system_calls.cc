// The functions that the driver gives device code: printf, assert, malloc and free. Calls of
// CUDA's device runtime are passed on to the launch's DeviceRuntime.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "stridewise/cuda/interpreter/device_call.h"
#include "stridewise/cuda/interpreter/instructions/lanewise.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/interpreter/machine/block.h"

namespace stridewise::cuda::interpreter {
namespace {

// The arguments lie in a buffer, each on a multiple of its size.
class Formatter {
 public:
  Formatter(const DeviceCall& caller, uint64_t format, uint64_t arguments)
      : caller_(caller), format_(caller.ReadString(format)), next_(arguments) {}

  std::string Format() {
    std::string text;
    while (at_ < format_.size())
      text += format_[at_] == '%' ? Convert() : std::string(1, format_[at_++]);
    return text;
  }
  uint32_t arguments() const { return arguments_; }

 private:
  static constexpr int kMaxWidth = 1 << 16;

  uint64_t Next(uint32_t nbytes) {
    ++arguments_;
    next_ = AlignUp(next_, nbytes) + nbytes;
    return caller_.Read(next_ - nbytes, nbytes);
  }

  std::string TakeAll(const char* characters) {
    const size_t first = at_;
    at_ = std::min(format_.find_first_not_of(characters, at_), format_.size());
    return format_.substr(first, at_ - first);
  }

  int TakeNumber() {
    if (format_[at_] == '*')
      return ++at_, std::clamp(static_cast<int>(Next(4)), -kMaxWidth, kMaxWidth);
    int number = 0;
    for (const char digit : TakeAll("0123456789"))
      number = std::min(number * 10 + digit - '0', kMaxWidth);
    return number;
  }

  std::string Convert() {
    const size_t first = at_++;
    const std::string flags = "%" + TakeAll("#0+- ") + "*.*";
    const int width = TakeNumber();
    const int precision = format_[at_] == '.' ? (++at_, TakeNumber()) : -1;
    const std::string size = TakeAll("hlzjt");
    const char kind = format_[at_];
    at_ += kind != 0;
    const auto print = [&](const std::string& length, auto value) {
      const std::string format = flags + length + kind;
      std::string text(std::snprintf(nullptr, 0, format.c_str(), width, precision, value), 0);
      std::snprintf(text.data(), text.size() + 1, format.c_str(), width, precision, value);
      return text;
    };
    const auto among = [&](std::string_view kinds) {
      return kinds.find(kind) != std::string_view::npos;
    };
    if (among("diouxX") && !size.empty() && size[0] != 'h')
      return print("ll", static_cast<long long>(Next(8)));
    if (among("diouxXc"))
      return print(size == "h" || size == "hh" ? size : "", static_cast<int>(Next(4)));
    if (among("eEfFgGaA")) return print("", std::bit_cast<double>(Next(8)));
    if (kind == 'p') return print("", std::bit_cast<void*>(Next(8)));
    if (kind != 's') return kind == '%' ? "%" : format_.substr(first, at_ - first);
    const uint64_t address = Next(8);
    return print(
        "", (address == 0 ? "(null)" : caller_.ReadString(address, static_cast<size_t>(precision)))
                .c_str());
  }

  const DeviceCall& caller_;
  const std::string format_;
  size_t at_ = 0;
  uint64_t next_;
  uint32_t arguments_ = 0;
};

// Of a function of one lane's call, which gives the result.
template <uint64_t (*kCall)(Warp& warp, const Instruction& in, int lane)>
const Instruction* ForEachCaller(Warp& warp, const Instruction& in) {
  Payload result;
  for (const int lane : Each(warp.active())) {
    const uint64_t value = kCall(warp, in, lane);
    result.words[0][lane] = static_cast<uint32_t>(value);
    result.words[1][lane] = static_cast<uint32_t>(value >> 32);
  }
  warp.Set(in, 0, in.outputs, result);
  return in.next();
}

uint64_t Print(Warp& warp, const Instruction& in, int lane) {
  DeviceCall call(warp, in, lane);
  const auto format = call.Next<uint64_t>();
  if (format == 0) return ~uint64_t{0};
  Formatter formatter(call, format, call.Next<uint64_t>());
  warp.block().Print(formatter.Format());
  return formatter.arguments();
}

uint64_t FailAssertion(Warp& warp, const Instruction& in, int lane) {
  DeviceCall call(warp, in, lane);
  const std::string assertion = call.ReadString(call.Next<uint64_t>());
  const std::string file = call.ReadString(call.Next<uint64_t>());
  warp.Report(
      Check::kTrap,
      ptx::Text("the assertion `", assertion, "` fails, at ", file, ":", call.Next<uint32_t>()),
      lane, in, "asserts");
}

uint64_t AllocateOnDevice(Warp& warp, const Instruction& in, int lane) {
  DeviceCall call(warp, in, lane);
  return call.Allocate(call.Next<uint64_t>());
}

uint64_t FreeOnDevice(Warp& warp, const Instruction& in, int lane) {
  DeviceCall call(warp, in, lane);
  call.Free(call.Next<uint64_t>());
  return 0;
}

// The immediate is the index of the name.
uint64_t CallRuntime(Warp& warp, const Instruction& in, int lane) {
  DeviceCall call(warp, in, lane);
  const std::string& name = warp.program().runtime_calls[in.immediate];
  DeviceRuntime* const runtime = warp.block().grid().device_runtime();
  if (runtime == nullptr)
    call.Report(Check::kUnsupported, name + " needs a kernel that CUDA's runtime has launched");
  return runtime->Answer(name, call);
}

constexpr size_t kMaxArgumentWords = 64;

struct SystemCall {
  std::string_view name;
  size_t arguments;
  Handler handler;
};

constexpr SystemCall kSystemCalls[] = {
    {"vprintf", 2, ForEachCaller<Print>},
    {"__assertfail", 5, ForEachCaller<FailAssertion>},
    {"malloc", 1, ForEachCaller<AllocateOnDevice>},
    {"free", 1, ForEachCaller<FreeOnDevice>},
};

}  // namespace

bool EmitSystemCall(Decoder& d, std::string_view name, const Call& call) {
  const auto* const found = std::ranges::find(kSystemCalls, name, &SystemCall::name);
  const bool of_runtime = name.starts_with("cuda") || name.starts_with("__cuda");
  if (found == std::end(kSystemCalls) && !of_runtime) return false;
  Words arguments;
  for (const FrameBytes place : call.arguments) {
    if (arguments.size() + WordsOf(static_cast<int>(place.nbytes)) > kMaxArgumentWords)
      d.Refuse(name, " has other parameters");
    const Words value = d.Temporary(WordsOf(static_cast<int>(place.nbytes)));
    EmitFrameLoad(d, value, place);
    arguments = std::move(arguments) + value + d.Constant(0, static_cast<int>(value.size() % 2));
  }
  if ((!of_runtime && call.arguments.size() != found->arguments) || call.results.size() > 1)
    d.Refuse(name, " has other parameters");
  const Words result = d.Temporary(2);
  std::vector<std::string>& names = d.program().runtime_calls;
  d.EmitAccess(of_runtime ? ForEachCaller<CallRuntime> : found->handler, {.nbytes = 1}, result,
               arguments, {.immediate = std::ssize(names)});
  if (of_runtime) names.emplace_back(name);
  for (const uint8_t nbytes : {2, 4, 8, 4}) d.AddSite(nbytes);  // As DeviceCall expects them.
  d.program().sites.back().kind = AccessKind::kWrite;
  for (const FrameBytes place : call.results)
    EmitFrameStore(d, place, result.Part(0, place.nbytes > 4 ? 2 : 1));
  d.program().allocates |= name == "malloc" || name == "free";
  return true;
}

}  // namespace stridewise::cuda::interpreter
