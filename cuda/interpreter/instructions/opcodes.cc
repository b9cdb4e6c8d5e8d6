#include "stridewise/cuda/interpreter/instructions/opcodes.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace stridewise::cuda::interpreter {

std::span<const Opcode> FindOpcode(std::string_view name) {
  static const auto* const by_name = [] {
    auto* const table = new std::unordered_map<std::string_view, std::vector<Opcode>>;
    for (const auto family :
         {AsyncCopyOpcodes,     AtomicOpcodes,        BarrierOpcodes,   BitOpcodes,
          CompareOpcodes,       ControlOpcodes,       ConvertOpcodes,   FetchOpcodes,
          FloatOpcodes,         IntegerOpcodes,       LoadStoreOpcodes, MatrixMoveOpcodes,
          MatrixProductOpcodes, MemoryBarrierOpcodes, MoveOpcodes,      QueryOpcodes,
          StackOpcodes,         SurfaceOpcodes,       VideoOpcodes,     WarpOpcodes}) {
      for (const Opcode& opcode : family()) {
        for (size_t first = 0, end = 0; first < opcode.names.size(); first = end + 1) {
          end = std::min(opcode.names.find(' ', first), opcode.names.size());
          (*table)[opcode.names.substr(first, end - first)].push_back(opcode);
        }
      }
    }
    return table;
  }();
  const auto found = by_name->find(name);
  return found == by_name->end() ? std::span<const Opcode>() : found->second;
}

}  // namespace stridewise::cuda::interpreter
