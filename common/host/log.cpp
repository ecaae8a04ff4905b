#include "common/host/log.hpp"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <mutex>

#include "common/host/files.hpp"
#include "common/terminal_text.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

class MessageSink : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {  // NOLINT(readability-identifier-naming)
    const char* label = message.level == spdlog::level::warn    ? "warning: "
                        : message.level == spdlog::level::debug ? "debug: "
                                                                : "";
    write_all(STDERR_FILENO, fmt::format("postern: {}{}\n", label,
                                         for_terminal({message.payload.data(), message.payload.size()})));
  }
  void flush_() override {}  // NOLINT(readability-identifier-naming)
};

spdlog::level::level_enum as_spdlog_level(LogLevel level) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
}

}  // namespace

LogLevel parse_log_level(std::string_view name) {
  constexpr auto kNames = json_names(LogLevel{});
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end())
    throw Error("{} is no log level: use debug, info, warning or error", quote(name));
  return static_cast<LogLevel>(found - kNames.begin());
}

void set_log_level(LogLevel level) {
  spdlog::set_level(as_spdlog_level(level));
}

void log_at(LogLevel level, std::string_view text) {
  spdlog::log(as_spdlog_level(level), "{}", text);
}

void send_messages_to_stderr() {
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("postern", std::make_shared<MessageSink>()));
}

}  // namespace postern
