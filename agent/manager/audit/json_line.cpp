#include "agent/manager/audit/json_line.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <ctime>
#include <iterator>

#include "common/utf8.hpp"

namespace postern {
namespace {

template <typename Enum, std::size_t kCount>
std::string_view name_of(Enum value, const std::array<std::string_view, kCount>& names) {
  const auto index = static_cast<std::size_t>(value);
  return index < kCount ? names[index] : "unknown";
}

bool is_plain(char c) {
  return c >= ' ' && c <= '~';
}

void append_escape(std::string& out, std::uint32_t point) {
  if (point < 0x10000) {
    fmt::format_to(std::back_inserter(out), "\\u{:04x}", point);
  } else {
    fmt::format_to(std::back_inserter(out), "\\u{:04x}\\u{:04x}", 0xd800 + ((point - 0x10000) >> 10U),
                   0xdc00 + (point & 0x3ffU));
  }
}

bool needs_escapes(std::string_view text) {
  using Lanes = signed char __attribute__((vector_size(16)));
  if (text.size() < sizeof(Lanes))
    return std::ranges::any_of(text, [](char c) { return !is_plain(c) || c == '"' || c == '\\'; });
  Lanes odd{};
  for (std::size_t at = 0; at < text.size(); at += sizeof(Lanes)) {
    Lanes bytes;
    std::memcpy(&bytes, &text[std::min(at, text.size() - sizeof bytes)], sizeof bytes);
    odd |= (bytes < ' ') | (bytes > '~') | (bytes == '"') | (bytes == '\\');
  }
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(odd);
  return (halves[0] | halves[1]) != 0;
}

// Names and values are short, and a call of memcpy() would cost more than the copy.
char* copy_short(std::string_view text, char* target) {
  const auto in_steps_of = [&](auto step) {
    for (std::size_t at = 0; at + step < text.size(); at += step) std::memcpy(target + at, &text[at], step);
    std::memcpy(target + text.size() - step, text.end() - step, step);
  };
  if (text.size() >= 16) {
    in_steps_of(std::integral_constant<std::size_t, 16>());
  } else if (text.size() >= 4) {
    in_steps_of(std::integral_constant<std::size_t, 4>());
  } else if (!text.empty()) {
    for (const std::size_t at : {std::size_t{0}, text.size() / 2, text.size() - 1}) target[at] = text[at];
  }
  return target + text.size();
}

// A whole field in one append, since a request's record has some thirty. False if it is not short enough.
bool append_field(std::string& out, std::string_view name, std::string_view value, bool quoted) {
  std::array<char, 256> field;
  if (name.empty() || name.size() + value.size() + 6 > field.size()) return false;
  char* end = field.data();
  if (out.back() != '{' && out.back() != '[') *end++ = ',';
  *end++ = '"';
  end = copy_short(name, end);
  *end++ = '"';
  *end++ = ':';
  if (quoted) *end++ = '"';
  end = copy_short(value, end);
  if (quoted) *end++ = '"';
  out.append(field.data(), static_cast<std::size_t>(end - field.data()));
  return true;
}

}  // namespace

void JsonLine::key(std::string_view name) {
  if (out_.back() != '{' && out_.back() != '[') out_ += ',';
  if (!name.empty()) out_.append(1, '"').append(name).append("\":");
}

void JsonLine::quote(std::string_view value) {
  out_ += '"';
  for (;;) {
    const auto* odd =
        std::ranges::find_if(value, [](char c) { return !is_plain(c) || c == '"' || c == '\\'; });
    out_.append(value.begin(), odd);
    if (odd == value.end()) break;
    value = {odd, value.end()};
    const std::uint32_t point = take_character(value);
    if (is_plain(*odd)) {
      out_.append(1, '\\').append(1, *odd);
    } else {
      append_escape(out_, point);
    }
  }
  out_ += '"';
}

JsonLine& JsonLine::text(std::string_view name, std::string_view value) {
  if (value.empty() || (!needs_escapes(value) && append_field(out_, name, value, true))) return *this;
  key(name);
  quote(value);
  return *this;
}

JsonLine& JsonLine::number(std::string_view name, std::uint64_t value) {
  if (value == 0) return *this;
  const fmt::format_int digits(value);
  if (append_field(out_, name, {digits.data(), digits.size()}, false)) return *this;
  key(name);
  out_.append(digits.data(), digits.size());
  return *this;
}

JsonLine& JsonLine::flag(std::string_view name, bool value) {
  return json(name, value ? "true" : "");
}

JsonLine& JsonLine::list(std::string_view name, std::string_view joined) {
  if (joined.empty()) return *this;
  open_list(name);
  while (!joined.empty()) {
    const std::string_view item = joined.substr(0, joined.find(','));
    text({}, item);
    joined.remove_prefix(std::min(item.size() + 1, joined.size()));
  }
  return close_list();
}

JsonLine& JsonLine::tokens(const TokenUsage& usage) {
  if ((usage.input | usage.output | usage.cache_read | usage.cache_write) == 0) return *this;
  open("tokens").number("input", usage.input).number("output", usage.output);
  return number("cacheRead", usage.cache_read).number("cacheWrite", usage.cache_write).close();
}

JsonLine& JsonLine::json(std::string_view name, std::string_view value) {
  if (!value.empty()) key(name);
  while (!value.empty()) {
    const std::uint32_t point = take_character(value);
    if (point >= ' ' && point <= '~') {
      out_ += static_cast<char>(point);
    } else {
      append_escape(out_, point);
    }
  }
  return *this;
}

JsonLine& JsonLine::open(std::string_view name) {
  key(name);
  out_ += '{';
  return *this;
}

JsonLine& JsonLine::close() {
  out_ += '}';
  return *this;
}

JsonLine& JsonLine::open_list(std::string_view name) {
  key(name);
  out_ += '[';
  return *this;
}

JsonLine& JsonLine::close_list() {
  out_ += ']';
  return *this;
}

std::string format_time(std::chrono::system_clock::time_point time) {
  const auto micros = std::chrono::floor<std::chrono::microseconds>(time).time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(micros);
  // Most records are of the same second as the last.
  thread_local std::time_t last_second = 0;
  thread_local std::string last_text;
  if (const std::time_t whole = seconds.count(); last_text.empty() || whole != last_second) {
    std::tm utc{};
    ::gmtime_r(&whole, &utc);
    last_text = fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.000000Z", utc.tm_year + 1900, utc.tm_mon + 1,
                            utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec);
    last_second = whole;
  }
  std::string text = last_text;
  const fmt::format_int digits((micros - seconds).count());
  std::memcpy(&text[text.size() - 1 - digits.size()], digits.data(), digits.size());
  return text;
}

std::string_view layer_name(Layer layer) {
  return name_of(layer, std::to_array<std::string_view>({"kernel", "dns", "tls", "tcp", "http"}));
}

std::string_view verdict_name(Verdict verdict) {
  return name_of(verdict, std::to_array<std::string_view>({"allow", "deny", "would-deny"}));
}

std::string_view action_name(Action action) {
  return name_of(action,
                 std::to_array<std::string_view>({"resolve", "pass", "inspect", "relay", "connect", "send",
                                                  "accept", "socket", "bind", "option", "traffic"}));
}

}  // namespace postern
