// GraphQL requests, as a URL and as a body: no root field that Boost.JSON finds in a body is missed.
#include <boost/json/parse.hpp>
#include <cassert>
#include <cstdint>

#include "userspace-proxy/graphql/document.hpp"
#include "userspace-proxy/graphql/request.hpp"

namespace postern::proxy::graphql {

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  std::vector<Operation> in_url, in_body, wanted;
  ReplyShape shape;
  read_request({.method = "GET", .query = input}, "", {}, in_url, shape);
  if (read_request({.method = "POST"}, input, {}, in_body, shape)) return 0;

  // Boost.JSON also refuses half a surrogate pair, and a number that is out of range.
  boost::system::error_code error;
  const boost::json::value body = boost::json::parse(input, error);
  if (error) return 0;
  assert(shape.batch_size == (body.is_array() ? body.get_array().size() : 0));
  for (const boost::json::value& call : body.is_array() ? body.get_array() : boost::json::array(1, body)) {
    const boost::json::value* text = call.as_object().if_contains("query");
    if (text == nullptr || text->is_null() || text->as_string().empty()) continue;
    const bool is_read = !read_document(text->as_string(), wanted);
    assert(is_read);
  }
  std::erase_if(in_body, [](const Operation& one) { return one.kind == Operation::Kind::persisted_query; });
  assert(in_body == wanted);
  return 0;
}

}  // namespace postern::proxy::graphql
