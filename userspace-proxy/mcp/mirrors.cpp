#include "userspace-proxy/mcp/mirrors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>
#include <vector>

#include "common/base64.hpp"
#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/mcp/arguments.hpp"

namespace postern::proxy::mcp {
namespace {

constexpr std::string_view kParameterPrefix = "mcp-param-";

struct Parameter {
  std::string_view header;
  std::string name;  // loosely
  std::string value;
  bool found = false;
  bool contradicted = false;
};

std::optional<std::string> decode_mirror(std::string_view value) {
  constexpr std::string_view kOpen = "=?base64?", kClose = "?=";
  if (!value.starts_with(kOpen) || !value.substr(kOpen.size()).ends_with(kClose)) return std::string(value);
  return from_base64(value.substr(kOpen.size(), value.size() - kOpen.size() - kClose.size()));
}

// So that 42.0 is 42. Nothing for a number that a double may have rounded.
std::optional<double> safe_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !(std::abs(number) < 0x1p53)) return std::nullopt;
  return number;
}

bool is_spelled(Json value, const std::string& text) {
  if (scalar_text(value, text.size()) == text) return true;
  const std::optional<double> number = value.is_number() ? safe_number(value.text()) : std::nullopt;
  return number && number == safe_number(text);
}

bool is_name_of(const Mirrored& message, const std::string& name) {
  if (!message.name.is_absent()) return is_spelled(message.name, name);
  for (Children member(message.params); member.next();) {
    if (is_spelled(member.value(), name)) return true;
  }
  return false;
}

// Only the tool's schema says which argument a header mirrors. So it must equal the argument of its own name,
// and else any one.
// NOLINTNEXTLINE(misc-no-recursion): kMaxMirroredDepth bounds it.
void compare_arguments(Json object, std::size_t depth, std::vector<Parameter>& parameters) {
  if (!object.is_object() || depth > kMaxMirroredDepth) return;
  for (Children member(object); member.next();) {
    if (member.value().is_object()) {
      compare_arguments(member.value(), depth + 1, parameters);
      continue;
    }
    const std::string name = loosely(member.key());
    for (Parameter& parameter : parameters) {
      const bool is_namesake = depth == 1 && name == parameter.name;
      if (parameter.found && !is_namesake) continue;
      const bool agrees = is_spelled(member.value(), parameter.value);
      parameter.found |= agrees;
      parameter.contradicted |= is_namesake && !agrees;
    }
  }
}

std::string disagreement(std::string_view header) {
  return fmt::format("the header {:.64} disagrees with the body", header);
}

}  // namespace

std::optional<std::string> find_mismatch(const Fields& fields, const Mirrored& message) {
  std::vector<Parameter> parameters;
  bool has_method = false, has_name = false;
  for (const Field& field : fields) {
    const std::string_view header = field.name;
    if (!field_name_reads_as(header.substr(0, 4), "mcp-")) continue;
    if (field_name_reads_as(header, "mcp-method")) {
      if (std::exchange(has_method, true) || field.value != message.method) return disagreement(header);
    } else if (field_name_reads_as(header, "mcp-name")) {
      const std::optional<std::string> name = decode_mirror(field.value);
      if (std::exchange(has_name, true) || !name || !is_name_of(message, *name)) return disagreement(header);
    } else if (field_name_reads_as(header.substr(0, kParameterPrefix.size()), kParameterPrefix)) {
      if (parameters.size() == kMaxMirroredArguments)
        return fmt::format("the limit is {} Mcp-Param headers", kMaxMirroredArguments);
      std::optional<std::string> value = decode_mirror(field.value);
      const auto is_same = [&](const Parameter& other) { return field_name_reads_as(other.header, header); };
      if (!value || std::ranges::any_of(parameters, is_same)) return disagreement(header);
      std::string name(header.substr(kParameterPrefix.size()));
      std::erase(name, '.');
      parameters.push_back({header, loosely(name), std::move(*value)});
    }
  }
  if (!parameters.empty()) compare_arguments(message.arguments, 1, parameters);
  for (const Parameter& parameter : parameters) {
    if (!parameter.found || parameter.contradicted) return disagreement(parameter.header);
  }
  return std::nullopt;
}

}  // namespace postern::proxy::mcp
