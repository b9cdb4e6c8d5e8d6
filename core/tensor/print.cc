#include "stridewise/core/tensor/print.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/numeric/element_value.h"

namespace stridewise {
namespace {

constexpr absl::string_view kOpening = "tensor(";
constexpr int64_t kPrintedInFull = 256;
constexpr int64_t kEdge = 3;
// Edges alone would still let rank 16 print 6^16 elements.
constexpr int64_t kMostPrinted = 1296;

template <typename Number>
std::string Text(Number value) {
  return absl::StrCat(value);
}

std::string Text(bool value) { return value ? "true" : "false"; }

std::string Text(internal::ComplexValue value) {
  return absl::StrCat(value.real, std::signbit(value.imaginary) ? "-" : "+",
                      std::abs(value.imaginary), "j");
}

std::string Text(internal::PairValue value) {
  return absl::StrCat("(", value.first, ", ", value.second, ")");
}

class Printer {
 public:
  Printer(const Tensor& tensor, std::string& out)
      : layout_(tensor.layout()), dtype_(tensor.dtype()), out_(out) {}

  void Print(const std::byte* data, int64_t dim) {
    if (dim == layout_.rank()) return PrintElement(data);
    const int64_t size = layout_.size(dim);
    const bool elide = layout_.numel() > kPrintedInFull && size > 2 * kEdge;
    out_ += '[';
    for (int64_t i = 0; i < size; ++i) {
      if (i > 0) Separate(dim);
      if (printed_ >= kMostPrinted) {
        out_ += "...";
        break;
      }
      if (elide && i == kEdge) {
        out_ += "...";
        i = size - kEdge - 1;
      } else {
        Print(data + i * layout_.stride(dim) * ElementSize(dtype_), dim + 1);
      }
    }
    out_ += ']';
  }

 private:
  void Separate(int64_t dim) {
    out_ += ',';
    if (dim == layout_.rank() - 1) {
      out_ += ' ';
    } else {
      out_.append(dim == layout_.rank() - 2 ? 1 : 2, '\n');
      out_.append(kOpening.size() + dim + 1, ' ');
    }
  }

  void PrintElement(const std::byte* data) {
    ++printed_;
    out_ += internal::ShowElement(data, dtype_, [](auto value) { return Text(value); });
  }

  const Layout& layout_;
  const DType dtype_;
  std::string& out_;
  int64_t printed_ = 0;
};

}  // namespace

std::string ToString(const Tensor& tensor) {
  std::string out(kOpening);
  if (tensor.empty()) {
    out += "[]";
  } else if (const absl::StatusOr<ReadPin> pin = tensor.PinRead(); pin.ok()) {
    Printer(tensor, out).Print(pin->data(), 0);
  } else if (tensor.storage().released()) {
    out += "<released>";
  } else if (tensor.device().is_host()) {
    out += "<freed by its owner>";
  } else {
    absl::StrAppend(&out, "<on ", tensor.device(), ">");
  }
  absl::StrAppend(&out, ", ", tensor.dtype(), ", ", tensor.layout(), ")");
  return out;
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << ToString(tensor);
}

}  // namespace stridewise
