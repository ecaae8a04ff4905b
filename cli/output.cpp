#include "cli/output.hpp"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <mutex>

#include "common/host/files.hpp"
#include "common/terminal_text.hpp"

namespace postern {
namespace {

class MessageSink : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {  // NOLINT(readability-identifier-naming)
    write_all(STDERR_FILENO,
              fmt::format("postern: {}{}\n", message.level == spdlog::level::warn ? "warning: " : "",
                          for_terminal({message.payload.data(), message.payload.size()})));
  }
  void flush_() override {}  // NOLINT(readability-identifier-naming)
};

}  // namespace

void send_messages_to_stderr() {
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("postern", std::make_shared<MessageSink>()));
}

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
