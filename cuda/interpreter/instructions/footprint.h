// Which texels a fetch reads, and with what weights. Within a level this follows the appendix
// "Texture Fetching" of CUDA's guide. That is silent on the choice of levels and on the seams of a
// cube, which follow OpenGL's specification.

#ifndef STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_FOOTPRINT_H_
#define STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_FOOTPRINT_H_

#include <array>
#include <cstdint>

#include "stridewise/cuda/interpreter/texture.h"

namespace stridewise::cuda::interpreter {

using Point = std::array<double, 3>;

// What all lanes of a fetch share.
struct Lookup {
  const Texture& texture;
  Sampling sampling;
  int axes;  // 2 for a cube.
};

// Where one lane looks. A probe is one of the places that an anisotropic filter averages.
struct Target {
  Point at = {};  // On its face, for a cube.
  uint32_t slice = 0;
  std::array<int32_t, 3> offset = {};  // In texels.
  double level = 0;                    // With a fraction only if levels are filtered.
  int probes = 1;
  Point step = {};  // From one probe to the next.
};

// Sets the slice, and for a cube turns the direction into a place on its face.
void ChooseSlice(const Lookup& lookup, uint32_t layer, Target& target);

void ChooseLevel(const Lookup& lookup, double level, Target& target);
// By the gradients of the coordinates, which were `at`.
void ChooseLevel(const Lookup& lookup, const Point& at, std::array<Point, 2> gradients,
                 Target& target);

// The texels round one probe in one level. Bit i of a corner chooses between the two of axis i.
class Footprint {
 public:
  void Aim(const Lookup& lookup, const Target& target, int probe, uint32_t level);

  const Image& image() const { return *image_; }
  double WeightOf(int corner) const { return weights_[corner]; }

  // Its indices, of which one is kBorder for the border.
  static constexpr int64_t kBorder = -1;
  using Indices = std::array<int64_t, 3>;
  Indices TexelOf(int corner) const {
    if (seamless_ && (IsOffFace(corner, 0) || IsOffFace(corner, 1))) return OnNextFace(corner);
    return {indices_[0][corner & 1], indices_[1][corner >> 1 & 1], indices_[2][corner >> 2]};
  }

 private:
  bool IsOffFace(int corner, int axis) const;
  Indices OnNextFace(int corner) const;

  const Image* image_;
  bool seamless_;
  std::array<std::array<int64_t, 2>, 3> indices_;
  std::array<double, 8> weights_;  // Only of the corners that its axes have.
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_FOOTPRINT_H_
