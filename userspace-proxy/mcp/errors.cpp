#include "userspace-proxy/mcp/errors.hpp"

#include <fmt/format.h>

#include <utility>

#include "userspace-proxy/json/syntax.hpp"
#include "userspace-proxy/mcp/json_tokens.hpp"
#include "userspace-proxy/mcp/request.hpp"

namespace postern::proxy::mcp {
namespace {

bool is_request_id(std::string_view text) {
  return text.size() <= kMaxNameBytes && !find_json_flaw(text) &&
         (Json(text).is_string() || Json(text).is_number());
}

}  // namespace

Callers find_callers(std::string_view body) {
  Callers callers;
  JsonTokens tokens;
  std::string_view id;
  bool has_method = false, id_is_next = false;
  const auto end_message = [&] {
    if (has_method && is_request_id(id)) callers.ids.emplace_back(id);
    id = {};
    has_method = false;
  };
  while (!body.empty() && callers.ids.size() <= kMaxMessages) {
    const char* const start = body.begin();
    const Token token = tokens.take(body);
    if (token == Token::blank) continue;
    if (token == Token::array && tokens.depth() == 1) callers.in_batch = true;
    if (std::exchange(id_is_next, false)) id = {start, body.begin()};
    const std::size_t message_depth = callers.in_batch ? 2 : 1;
    if (token == Token::colon && tokens.depth() == message_depth) {
      const std::string key = loosely(tokens.string().value_or(""));
      id_is_next = key == "id";
      has_method |= key == "method";
    }
    if (tokens.depth() == 0) break;
    if (tokens.depth() < message_depth) end_message();
  }
  end_message();
  return callers;
}

std::string error_reply(const Callers& callers, ErrorCode code, std::string_view message) {
  const auto error = [&](std::string_view id) {
    return fmt::format(R"({{"jsonrpc":"2.0","id":{},"error":{{"code":{},"message":"{}"}}}})", id,
                       static_cast<int>(code), json_escaped(message));
  };
  if (callers.ids.empty()) return error("null");
  if (!callers.in_batch) return error(callers.ids.front());
  std::string reply;
  for (const std::string& id : callers.ids) reply += (reply.empty() ? '[' : ',') + error(id);
  return reply + ']';
}

}  // namespace postern::proxy::mcp
