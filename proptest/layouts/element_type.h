// The element types that the layout checker understands.
//
//   ElementType(DType::kBFloat16);
//   ElementType::Named("complex64", 8);
//
// There are more of them than DType has, because the kernels under test may use any type.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_ELEMENT_TYPE_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_ELEMENT_TYPE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "stridewise/core/base/dtype.h"

namespace stridewise::layouts {

class ElementType {
 public:
  enum Kind : uint8_t { kOpaque, kBool, kInteger, kFloat, kComplex };

  ElementType() = default;
  ElementType(DType dtype)  // NOLINT(google-explicit-constructor)
      : ElementType(Named(DTypeName(dtype), ElementSize(dtype))) {}

  // Looks a type up by PyTorch's or NumPy's name. Any other type is opaque: `size` bytes that must
  // match exactly.
  static ElementType Named(std::string_view name, int64_t size);
  static ElementType FromDLPack(uint8_t code, int64_t size);

  std::string_view name() const;
  Kind kind() const;
  int64_t size() const { return size_; }
  uint8_t dlpack_code() const;

  // How many numbers make up an element: two if it is complex, one for each byte if it is opaque,
  // and otherwise one. Read and Write index these parts.
  int64_t parts() const;
  double Read(const std::byte* elements, int64_t part) const;
  // Rounds a float, and truncates an integer, which must fit.
  void Write(std::byte* elements, int64_t part, double value) const;

  // Every member is 0 for an exact type, such as an integer.
  struct Precision {
    double roundoff = 0;   // The relative error of one rounding.
    double tolerance = 0;  // The relative error that another order of operations may cause.
    double tiny = 0;       // The absolute error that underflow may cause.
    double nudge = 0;      // A relative change of a few roundings. 0 if the type is too coarse.
  };
  const Precision& precision() const;

  // The shortest text that tells the element from its neighbours.
  std::string Format(const std::byte* element) const;

  // Whether this object is well formed. One that a child process sent may be corrupt.
  bool valid() const;

  friend bool operator==(ElementType, ElementType) = default;

 private:
  int32_t row_ = 0;
  int32_t size_ = 1;
};

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_ELEMENT_TYPE_H_
