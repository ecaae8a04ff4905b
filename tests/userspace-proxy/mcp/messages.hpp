// JSON-RPC messages for the MCP guard's tests.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace postern::rig {

inline std::string rpc(std::string_view method, std::string_view params = "{}", std::string_view id = "7") {
  return fmt::format(R"({{"jsonrpc":"2.0","id":{},"method":"{}","params":{}}})", id, method, params);
}

inline std::string tool_call(std::string_view name, std::string_view arguments = "{}",
                             std::string_view id = "7") {
  return rpc("tools/call", fmt::format(R"({{"name":"{}","arguments":{}}})", name, arguments), id);
}

inline std::string tool_list(std::string_view entries) {
  return fmt::format(R"({{"jsonrpc":"2.0","id":7,"result":{{"tools":[{}],"nextCursor":"x"}}}})", entries);
}

inline std::string repeated(std::string_view item, std::size_t count) {
  std::string list(item);
  for (; count > 1; --count) list.append(",").append(item);
  return list;
}

}  // namespace postern::rig
