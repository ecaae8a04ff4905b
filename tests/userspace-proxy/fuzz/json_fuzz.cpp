// The JSON reader agrees with Boost.JSON on what is JSON and on what it holds, with and without an outline.
#include <boost/json/parse.hpp>
#include <cassert>

#include "userspace-proxy/json/syntax.hpp"

namespace postern::proxy {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): kMaxJsonDepth bounds it.
void compare(Json ours, const boost::json::value& theirs) {
  assert(ours.is_object() == theirs.is_object() && ours.is_array() == theirs.is_array() &&
         ours.is_number() == theirs.is_number() && ours.is_given() != theirs.is_null());
  if (theirs.is_string()) assert(ours.string(SIZE_MAX) == theirs.get_string());
  std::size_t count = 0;
  for (Children each(ours); each.next(); ++count)
    compare(each.value(), theirs.is_object() ? theirs.at(each.key()) : theirs.at(count));
  assert(count == (theirs.is_object()  ? theirs.get_object().size()
                   : theirs.is_array() ? theirs.get_array().size()
                                       : 0));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  JsonOutline outline;
  const std::optional<std::string> flaw = find_json_flaw(text, &outline);
  assert(flaw == find_json_flaw(text));
  boost::json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  boost::system::error_code error;
  const boost::json::value theirs = boost::json::parse(text, error, {}, options);
  if (flaw) {
    assert(error || flaw->find("key") != std::string::npos);
  } else if (error) {
    // Boost.JSON also refuses half a surrogate pair, and a number that is out of range.
    assert(error == boost::json::error::exponent_overflow || text.find("\\u") != std::string_view::npos);
  } else {
    compare(Json::root_of(text), theirs);
    compare(Json::root_of(text, &outline), theirs);
  }
  return 0;
}

}  // namespace postern::proxy
