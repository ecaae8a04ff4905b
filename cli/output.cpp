#include "cli/output.hpp"

#include <fmt/core.h>

#include "common/terminal_text.hpp"

namespace postern {

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], for_terminal(row[column]).size());
    }
  }
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const bool last = column + 1 == row.size();
      fmt::print("{:{}}{}", for_terminal(row[column]), last ? 0 : widths[column], last ? "\n" : "  ");
    }
  }
}

void print_json(std::string_view json) {
  fmt::print("{}\n", json_for_terminal(json));
}

}  // namespace postern
