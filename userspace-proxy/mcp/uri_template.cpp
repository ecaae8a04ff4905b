#include "userspace-proxy/mcp/uri_template.hpp"

#include "userspace-proxy/http/message.hpp"
#include "userspace-proxy/mcp/json_tokens.hpp"

namespace postern::proxy::mcp {
namespace {

void append_expression(std::string& uri, std::string_view expression, const TemplateValues& values) {
  const char style = expression.find_first_of("+/.?&#;") == 0 ? expression.front() : '\0';
  if (style != '\0') expression.remove_prefix(1);
  if (std::string_view("?&#;").find(style) != std::string_view::npos) return;
  for (bool first = true; !expression.empty() && uri.size() <= kMaxNameBytes; first = false) {
    std::string_view name = next_element(expression);
    name = name.substr(0, name.find_first_of("*:"));
    if (style == '/' || style == '.') {
      uri += style;
    } else if (!first) {
      uri += ',';
    }
    const auto found = values.find(name);
    uri += found != values.end() && !found->second.empty() ? found->second : '{' + std::string(name) + '}';
  }
}

}  // namespace

std::string fill_template(std::string_view text, const TemplateValues& values) {
  constexpr std::string_view kInVariables =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,*:";
  std::string uri;
  while (!text.empty() && uri.size() <= kMaxNameBytes) {
    const std::size_t end = text.front() == '{' ? text.find_first_not_of(kInVariables, 2) : text.size();
    const bool is_expression = end < text.size() && text[end] == '}';
    if (is_expression) {
      append_expression(uri, text.substr(1, end - 1), values);
    } else {
      uri += text.front();
    }
    text.remove_prefix(is_expression ? end + 1 : 1);
  }
  return uri;
}

}  // namespace postern::proxy::mcp
