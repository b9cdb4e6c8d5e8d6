#include "stridewise/cuda/interpreter/instructions/footprint.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace stridewise::cuda::interpreter {
namespace {

using Edge = Sampling::Edge;

constexpr int kFaces = 6;

int64_t IndexAt(int64_t index, int64_t size, Edge edge) {
  if (index >= 0 && index < size) return index;
  const auto modulo = [&](int64_t period) { return (index % period + period) % period; };
  switch (edge) {
    case Edge::kWrap:
      return modulo(size);
    case Edge::kClamp:
      return std::clamp<int64_t>(index, 0, size - 1);
    case Edge::kMirror:
      return std::min(modulo(2 * size), 2 * size - 1 - modulo(2 * size));
    case Edge::kHalfBorder:
    case Edge::kBorder:
      break;
  }
  return Footprint::kBorder;
}

// A GPU keeps eight bits of a weight.
double Quantized(double x) { return std::floor(x * 256 + 0.5) / 256; }

double Clamped(double x, double least, double most) {
  return std::max(least, std::min(x == x ? x : 0, most));
}

int FaceOf(const Point& direction) {
  const auto [x, y, z] = direction;
  const int axis = std::abs(z) >= std::max(std::abs(x), std::abs(y)) ? 2
                   : std::abs(y) >= std::abs(x)                      ? 1
                                                                     : 0;
  return 2 * axis + (direction[axis] < 0 ? 1 : 0);
}

// A vector in the axes of a face: across it, down it, and out through it.
Point ToFace(int face, const Point& vector) {
  const auto [x, y, z] = vector;
  const double sign = face % 2 == 0 ? 1 : -1;
  if (face < 2) return {-sign * z, -y, sign * x};
  return face < 4 ? Point{x, sign * z, sign * y} : Point{sign * x, -y, sign * z};
}

Point FromFace(int face, double s, double t) {
  const double sign = face % 2 == 0 ? 1 : -1;
  if (face < 2) return {sign, -t, -sign * s};
  return face < 4 ? Point{s, sign, sign * t} : Point{sign * s, -t, sign};
}

// From 0 to 1.
Point PlaceOn(int face, const Point& direction) {
  const auto [s, t, out] = ToFace(face, direction);
  return {(s / out + 1) / 2, (t / out + 1) / 2, 0};
}

}  // namespace

void ChooseSlice(const Lookup& lookup, uint32_t layer, Target& target) {
  const uint32_t faces = lookup.texture.slices == Slices::kCubeFaces ? kFaces : 1;
  target.slice = std::min(layer, lookup.texture.levels[0].size[2] / faces - 1) * faces;
  if (faces == 1) return;
  const int face = FaceOf(target.at);
  target.at = PlaceOn(face, target.at);
  target.slice += face;
}

void ChooseLevel(const Lookup& lookup, double level, Target& target) {
  const Sampling& sampling = lookup.sampling;
  level = Clamped(level + sampling.level_bias, sampling.least_level, sampling.most_level);
  level = Quantized(Clamped(level, 0, static_cast<double>(lookup.texture.levels.size() - 1)));
  target.level = sampling.filters_levels ? level : std::floor(level + 0.5);
}

void ChooseLevel(const Lookup& lookup, const Point& at, std::array<Point, 2> gradients,
                 Target& target) {
  const Dim3& size = lookup.texture.levels[0].size;
  std::array<double, 2> lengths = {};  // In texels.
  for (int i = 0; i < 2; ++i) {
    Point& gradient = gradients[i];
    if (lookup.texture.slices == Slices::kCubeFaces) {
      const auto face = static_cast<int>(target.slice % kFaces);
      const Point p = ToFace(face, at), d = ToFace(face, gradient);
      for (int axis = 0; axis < 2; ++axis)
        gradient[axis] = (d[axis] * p[2] - p[axis] * d[2]) / (2 * p[2] * p[2]);
    }
    for (int axis = 0; axis < lookup.axes; ++axis) {
      const double texels =
          gradient[axis] * (lookup.sampling.normalized_coordinates ? size[axis] : 1);
      lengths[i] += texels * texels;
    }
    lengths[i] = std::sqrt(lengths[i]);
  }
  const int longer = lengths[1] > lengths[0] ? 1 : 0;
  const double ratio = std::min(lengths[longer] / lengths[1 - longer], lengths[longer]);
  target.probes = static_cast<int>(Clamped(std::ceil(ratio), 1, lookup.sampling.anisotropy));
  for (int axis = 0; axis < lookup.axes && target.probes > 1; ++axis)
    target.step[axis] = gradients[longer][axis] / (target.probes + 1);
  ChooseLevel(lookup, std::log2(lengths[longer] / target.probes), target);
}

void Footprint::Aim(const Lookup& lookup, const Target& target, int probe, uint32_t level) {
  const Sampling& sampling = lookup.sampling;
  image_ = &lookup.texture.levels[level];
  seamless_ = sampling.seamless && sampling.filters;
  indices_[1] = {};
  indices_[2] = {target.slice, target.slice};
  weights_[0] = 1;
  for (int axis = 0; axis < lookup.axes; ++axis) {
    const uint32_t size = image_->size[axis];
    const Edge edge = sampling.edges[axis];
    double x = target.at[axis];
    if (target.probes > 1) x += (probe - (target.probes - 1) / 2.0) * target.step[axis];
    if (sampling.normalized_coordinates) x *= size;
    if (!(std::abs(x) < 0x1p52)) x = Clamped(x, -0x1p52, 0x1p52);
    x += target.offset[axis];
    if (!sampling.filters) {
      indices_[axis][0] = IndexAt(static_cast<int64_t>(std::floor(x)), size,
                                  edge == Edge::kHalfBorder ? Edge::kClamp : edge);
      for (int corner = 0; corner < 1 << axis; ++corner) weights_[corner | 1 << axis] = 0;
      continue;
    }
    if (edge == Edge::kHalfBorder || seamless_) x = Clamped(x, 0, size);
    x = Quantized(x - 0.5);
    for (int i = 0; i < 2; ++i) {
      const int64_t index = static_cast<int64_t>(std::floor(x)) + i;
      indices_[axis][i] = seamless_ ? index : IndexAt(index, size, edge);
    }
    const double weight = x - std::floor(x);
    for (int corner = 0; corner < 1 << axis; ++corner) {
      weights_[corner | 1 << axis] = weights_[corner] * weight;
      weights_[corner] *= 1 - weight;
    }
  }
  // Only three texels meet at a corner of a cube, and they share the weight of the fourth.
  for (int corner = 0; corner < 4 && seamless_; ++corner) {
    if (!IsOffFace(corner, 0) || !IsOffFace(corner, 1)) continue;
    for (int other = 1; other < 4; ++other) weights_[corner ^ other] += weights_[corner] / 3;
    weights_[corner] = 0;
  }
}

bool Footprint::IsOffFace(int corner, int axis) const {
  const int64_t index = indices_[axis][corner >> axis & 1];
  return index < 0 || index >= image_->size[axis];
}

// The centre of a texel that is off its face lies in the direction of its neighbour on the next.
Footprint::Indices Footprint::OnNextFace(int corner) const {
  const uint32_t size = image_->size[0];
  const auto centre = [&](int axis) {
    return static_cast<double>(2 * indices_[axis][corner >> axis & 1] + 1) / size - 1;
  };
  const int64_t slice = indices_[2][0];
  const Point direction = FromFace(static_cast<int>(slice % kFaces), centre(0), centre(1));
  const int face = FaceOf(direction);
  const Point place = PlaceOn(face, direction);
  return {IndexAt(static_cast<int64_t>(place[0] * size), size, Edge::kClamp),
          IndexAt(static_cast<int64_t>(place[1] * size), size, Edge::kClamp),
          slice - slice % kFaces + face};
}

}  // namespace stridewise::cuda::interpreter
