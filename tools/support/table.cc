#include "stridewise/tools/support/table.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/core/internal/text.h"

namespace stridewise::support {

void Table::Fit(const Row& row) {
  for (size_t i = 0; i < columns_.size(); ++i) {
    const size_t needed = std::min(internal::Printable(row[i]).size(), kMaxColumnWidth);
    columns_[i].width = std::max(columns_[i].width, needed);
  }
}

std::string Table::Format(const Row& row) const {
  std::string line;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const std::string cell = internal::Printable(row[i]);
    const size_t padding = std::max(columns_[i].width, cell.size()) - cell.size();
    const size_t before = columns_[i].right_aligned ? padding : 0;
    line.append(before, ' ').append(cell).append(padding - before + 2, ' ');
  }
  line.erase(line.find_last_not_of(' ') + 1);
  line += '\n';
  return line;
}

std::string FormatTable(std::vector<Column> columns, const std::vector<Row>& rows) {
  Table table(std::move(columns));
  for (const Row& row : rows) table.Fit(row);
  std::string text;
  for (const Row& row : rows) text += table.Format(row);
  return text;
}

}  // namespace stridewise::support
