// MCP requests: another parser finds the same tools in a body that passes, and any refusal is JSON.
#include <boost/json/parse.hpp>
#include <cassert>

#include "common/policy/requests/mcp_access.hpp"
#include "userspace-proxy/json/syntax.hpp"
#include "userspace-proxy/mcp/errors.hpp"
#include "userspace-proxy/mcp/request.hpp"

namespace postern::proxy::mcp {
namespace {

std::vector<std::string> tools_called(const boost::json::value& body) {
  std::vector<std::string> tools;
  for (const boost::json::value& message : body.is_array() ? body.get_array() : boost::json::array(1, body)) {
    const boost::json::value* method = message.as_object().if_contains("method");
    if (method == nullptr || *method != "tools/call") continue;
    boost::system::error_code missing;
    const boost::json::value* name = message.find_pointer("/params/name", missing);
    tools.emplace_back(name != nullptr ? name->as_string().subview() : "");
  }
  return tools;
}

}  // namespace

// Lines of the form NAME=VALUE before the body are headers.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string_view body(reinterpret_cast<const char*>(data), size);
  Head request{.method = "POST"};
  while (body.starts_with("mcp")) {
    std::string_view line = next_element(body, '\n');
    const std::string_view name = next_element(line, '=');
    request.fields.push_back({name, line});
  }
  assert(!find_json_flaw(error_reply(find_callers(body), ErrorCode::forbidden, "no")));
  const Reading reading = read_request(request, body);
  if (reading.flaw) return 0;

  std::vector<std::string> tools;
  for (const Operation& operation : reading.operations) {
    if (operation.kind == Operation::Kind::tool) tools.push_back(operation.name);
    if (mcp_admits({.resources = {"d://a/**"}}, operation))
      assert((operation.name + '/').find("/../") == std::string::npos);
  }
  // Boost.JSON also refuses half a surrogate pair, and deep nesting.
  boost::system::error_code error;
  const boost::json::value tree = boost::json::parse(body, error);
  assert(error || tools == tools_called(tree));
  return 0;
}

}  // namespace postern::proxy::mcp
