// Text in aligned columns.

#ifndef STRIDEWISE_TOOLS_SUPPORT_TABLE_H_
#define STRIDEWISE_TOOLS_SUPPORT_TABLE_H_

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace stridewise::support {

struct Column {
  static Column Left(size_t min_width = 0) { return {false, min_width}; }
  static Column Right(size_t min_width = 0) { return {true, min_width}; }

  bool right_aligned;
  size_t width;
};

// Has one cell for each column. A cell may hold any bytes: control characters are escaped.
using Row = std::vector<std::string>;

// Fit every row, then Format each. It keeps no row, so a table may have millions.
class Table {
 public:
  // A wider cell pushes the rest of its own row aside, and leaves the other rows alone.
  static constexpr size_t kMaxColumnWidth = 80;

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  // Widens the columns to hold `row`.
  void Fit(const Row& row);

  // One line with its line break. Two spaces separate the columns, and none trail.
  std::string Format(const Row& row) const;

 private:
  std::vector<Column> columns_;
};

// Fits and formats all of `rows`.
std::string FormatTable(std::vector<Column> columns, const std::vector<Row>& rows);

}  // namespace stridewise::support

#endif  // STRIDEWISE_TOOLS_SUPPORT_TABLE_H_
