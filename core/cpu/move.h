// Moves elements between tiles without looking at them.

#ifndef STRIDEWISE_CORE_CPU_MOVE_H_
#define STRIDEWISE_CORE_CPU_MOVE_H_

#include <cstdint>

#include "stridewise/core/cpu/tile.h"

namespace stridewise::cpu {

// Elements are 1, 2, 4, 8 or 16 bytes. Any strides work; contiguous, repeated, reversed and
// transposed sources are vectorised. The tiles must not overlap.
void MoveTile(OutputTile dst, InputTile src, TileShape shape, int64_t element_size, Stores stores);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_CPU_MOVE_H_
