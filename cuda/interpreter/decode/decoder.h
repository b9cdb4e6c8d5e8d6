// Turns the statements of one function into instructions.
//
// A statement is decoded by its opcode, type and modifiers, and not from a list of forms. The code
// for an opcode, in instructions/, takes the modifiers and operands that it understands and emits
// instructions. If any is left over, the statement is refused by name: nothing is ever ignored.

#ifndef STRIDEWISE_CUDA_INTERPRETER_DECODE_DECODER_H_
#define STRIDEWISE_CUDA_INTERPRETER_DECODE_DECODER_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "stridewise/cuda/interpreter/decode/linker.h"
#include "stridewise/cuda/interpreter/machine/program.h"
#include "stridewise/cuda/ptx/error.h"
#include "stridewise/cuda/ptx/syntax.h"

namespace stridewise::cuda::interpreter {

using ptx::Type;

// A value's rows, from its lowest 32 bits up. A narrower value is the low bits of one row.
struct Words : std::vector<Word> {
  using vector::vector;

  Words Part(size_t first, size_t count) const {
    return Words(begin() + first, begin() + first + count);
  }
  friend Words operator+(Words a, const Words& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  }
};

inline int WordsOf(Type type) { return (type.bits + 31) / 32; }
inline uint64_t AlignUp(uint64_t n, uint64_t alignment) {
  return (n + alignment - 1) / alignment * alignment;
}

// Whether a list such as "s32 u32" has the word.
bool Lists(std::string_view list, std::string_view word);
// The word's place in a list that has it.
uint32_t IndexIn(std::string_view list, std::string_view word);

// The rest of an Instruction.
struct Traits {
  Flow flow = Flow::kMix;
  int data = 0;
  uint32_t mode = 0;
  int64_t immediate = 0;
  Control control = Control::kNext;
};

// An operand in brackets.
struct MemoryOperand {
  Words base;  // Always two.
  int64_t offset = 0;
  ptx::Space space = ptx::Space::kGeneric;
};

class Decoder {
 public:
  Decoder(Linker& linker, const ptx::Function& function);

  Function Decode() &&;

  // The statement. Lists of modifiers and types are words with blanks between them.

  std::string_view opcode() const { return opcode_; }
  // That which chose this opcode's decoder, if one did.
  Type type() const { return type_; }

  bool Has(std::string_view modifier) const;
  bool Take(std::string_view modifier) { return TakeOneOf(modifier).has_value(); }
  // The first modifier that is listed.
  std::optional<std::string_view> TakeOneOf(std::string_view list);
  std::string_view NeedOneOf(std::string_view list);
  uint32_t NeedIndexIn(std::string_view list) { return IndexIn(list, NeedOneOf(list)); }
  Type NeedType(std::string_view list) { return *ptx::FindType(NeedOneOf(list)); }

  size_t operand_count() const { return statement_->operands.size(); }
  const ptx::Operand& operand(size_t index);
  // The two of "a|b". The second is null for an operand that is no pair.
  std::pair<const ptx::Operand*, const ptx::Operand*> Pair(size_t index);
  int64_t Immediate(size_t index);

  // `count` values of `type`, from a register, a constant, a symbol, or braces round several.
  Words In(const ptx::Operand& operand, Type type, int count = 1);
  Words In(size_t index, Type type, int count = 1) { return In(operand(index), type, count); }
  Words In(size_t index) { return In(index, type_); }
  // A handler extends a narrow value to 32 bits, and this sees to the rest of a wider register.
  Words Out(const ptx::Operand& operand, Type type, int count = 1);
  Words Out(size_t index, Type type, int count = 1) { return Out(operand(index), type, count); }
  Words Out(size_t index) { return Out(index, type_); }

  // An operand that names a variable is in that variable's space, whatever `space` says.
  MemoryOperand Address(size_t index, ptx::Space space);
  // Where in the kernel's parameters an operand in brackets is, if that is known now.
  std::optional<uint32_t> KernelParameter(size_t index, uint32_t nbytes);
  // The generic address of a variable.
  std::optional<Words> GenericAddress(const ptx::Operand& operand);
  // The place in the frame of a .param variable.
  std::optional<FrameBytes> CallParameter(const ptx::Operand& operand);
  std::optional<Type> RegisterType(const ptx::Operand& operand);
  // 1 for anything but a register that was declared as a vector.
  size_t RegisterElements(const ptx::Operand& operand);
  FrameBytes NewFrameBytes(uint64_t nbytes, uint32_t alignment);

  Words Temporary(int count = 1);
  Words Constant(uint64_t value, int count = 1);
  Words Carry();       // The flag of add.cc, as 0 or 1.
  Words StackDepth();  // How many bytes alloca has taken. It starts at 0.

  void Emit(Handler handler, const Words& outputs, const Words& inputs, const Traits& traits = {});
  // Its `mode` is the site's index, which is returned.
  uint32_t EmitAccess(Handler handler, Site site, const Words& outputs, const Words& inputs,
                      Traits traits);
  // One more site for the latest access, like its own but for its size.
  void AddSite(uint8_t nbytes);
  void EmitCopy(const Words& to, const Words& from);
  // To a label, always or for the lanes whose predicate is true.
  void EmitBranch(std::string_view label, const Words& predicate = {});
  // Of a branch, which takes its statement's guard itself. Empty if there is none.
  Words TakeGuard();
  const std::vector<std::string_view>& BranchTargets(std::string_view name) const;
  // Stores the results that are in registers, and returns.
  void EmitReturn();

  // The sites of the plain reads since the last barrier, by their address. See atomic.cc.
  using PlainReads = std::map<std::tuple<Word, Word, int64_t>, uint32_t>;
  PlainReads& plain_reads() { return plain_reads_; }

  Linker& linker() const { return linker_; }
  Program& program() const { return linker_.program(); }

  template <typename... Pieces>
  [[noreturn]] void Refuse(const Pieces&... pieces) const {
    ptx::Refuse(Context(), pieces...);
  }

 private:
  struct Declared {
    const ptx::Variable* variable = nullptr;
    Words words = {};                     // Of a register.
    std::optional<uint32_t> offset = {};  // In the frame, the kernel's parameters or shared memory.
    bool of_kernel = false;               // A parameter.
  };
  using Names = std::unordered_map<std::string_view, Declared>;

  struct PendingBranch {
    uint32_t instruction;
    int statement;
  };

  std::string Context() const;
  void DeclareNames();
  void DeclareParameters(const std::vector<ptx::Variable>& parameters,
                         std::vector<FrameBytes>& places);
  void DecodeStatement(const ptx::Statement& statement);
  void SplitMnemonic();
  void Dispatch();
  Declared* Find(std::string_view name);
  std::optional<Words> FindRegister(std::string_view name);
  Words Registers(const ptx::Operand& operand, int count);
  // The type of a vector register's elements, if they are narrow and `whole` is as wide as it all.
  std::optional<Type> PackedElement(const ptx::Operand& operand, Type whole);
  void FinishOutputs();
  Words Symbol(const ptx::Operand& operand, ptx::Space& space);
  Words Element(const ptx::Operand& operand, ptx::Space& space);
  Words InOne(const ptx::Operand& operand, Type type);
  Words OutOne(const ptx::Operand& operand, Type type);

  Linker& linker_;
  const ptx::Function& source_;
  const ptx::Body body_;
  Function function_;
  const int first_location_;
  std::vector<Names> scopes_;
  uint32_t registers_ = 0;
  Words carry_;
  Words stack_depth_;
  std::vector<PendingBranch> branches_;
  PlainReads plain_reads_;

  const ptx::Statement* statement_ = nullptr;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;  // Those not yet taken.
  Type type_;
  uint64_t used_operands_ = 0;
  uint32_t statement_start_ = 0;
  Words temporaries_;
  std::vector<std::pair<Words, Type>> widened_;  // Outputs whose high words are still to be set.
  struct Packed {
    Words elements;
    Words whole;
    Type element;
  };
  std::vector<Packed> packed_;  // Outputs that are still to be cut into a vector's elements.
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_DECODE_DECODER_H_
