// Where a program's messages go, and which of them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace postern {

// In the order of spdlog's levels, from its `debug`.
enum class LogLevel : std::uint8_t { debug, info, warning, error };

constexpr std::array<std::string_view, 4> json_names(LogLevel) {
  return {"debug", "info", "warning", "error"};
}

// Throws Error.
LogLevel parse_log_level(std::string_view name);
void set_log_level(LogLevel level);
void log_at(LogLevel level, std::string_view text);

// Makes each message one line, "postern: ...", on standard error.
void send_messages_to_stderr();

}  // namespace postern
