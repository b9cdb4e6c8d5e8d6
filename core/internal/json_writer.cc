#include "stridewise/core/internal/json_writer.h"

#include <cmath>
#include <cstdint>
#include <string>

namespace stridewise::internal {

Json JsonNumber(double value) {
  const bool whole = std::abs(value) < 0x1p63 && value == std::trunc(value);
  return whole ? Json(static_cast<int64_t>(value)) : Json(value);
}

std::string FormatJson(const Json& document) {
  return document.dump(/*indent=*/2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) +
         '\n';
}

std::string FormatCompactJson(const Json& document) {
  return document.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace stridewise::internal
