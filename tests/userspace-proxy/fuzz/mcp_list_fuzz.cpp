// MCP list replies: no split changes the result, and it is what filtering a tree would give.
#include <algorithm>
#include <boost/json/parse.hpp>
#include <cassert>

#include "userspace-proxy/json/syntax.hpp"
#include "userspace-proxy/mcp/list_filter.hpp"

namespace postern::proxy::mcp {
namespace {

std::string filtered(bool events, std::string_view reply, std::size_t piece) {
  std::size_t held = 0;
  HeldBody entry(held, Limits{}, kMaxEntryBytes, Reason::unscannable_reply);
  ListFilter filter(events, [](const Operation& listed) { return listed.name.starts_with("ok"); }, entry);
  std::string passed;
  for (std::size_t at = 0; at < reply.size(); at += piece) {
    const std::optional<Fault> fault = filter.feed(reply.substr(at, piece), passed);
    assert(!fault);
  }
  return passed;
}

boost::json::value* member_of(boost::json::value* object, std::string_view key) {
  return object != nullptr && object->is_object() ? object->get_object().if_contains(key) : nullptr;
}

void filter_tree(boost::json::value& message) {
  for (const auto& keys : {std::pair{"tools", "name"}, {"prompts", "name"}, {"resources", "uri"}}) {
    boost::json::value* list = member_of(member_of(&message, "result"), keys.first);
    if (list == nullptr || !list->is_array()) continue;
    boost::json::array kept;
    for (boost::json::value& entry : list->get_array()) {
      const boost::json::value* name = member_of(&entry, keys.second);
      if (name != nullptr && name->is_string() && name->get_string().starts_with("ok")) kept.push_back(entry);
    }
    *list = kept;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view reply(reinterpret_cast<const char*>(data), std::min(size, kMaxNameBytes));
  for (const bool events : {false, true}) assert(filtered(events, reply, size) == filtered(events, reply, 1));

  boost::system::error_code error;
  boost::json::value tree = boost::json::parse(reply, error);
  if (error || find_json_flaw(reply)) return 0;
  const std::string passed = filtered(false, reply, size);
  assert(!find_json_flaw(passed));
  if (reply.find_first_of("\r\n") == std::string_view::npos)
    assert(filtered(true, "data:" + std::string(reply) + "\r\n\n", 3) == "data:" + passed + "\r\n\n");
  if (reply.find("Templates") != std::string_view::npos) return 0;
  filter_tree(tree);
  if (tree.is_array()) std::ranges::for_each(tree.get_array(), filter_tree);
  assert(boost::json::parse(passed) == tree);
  return 0;
}

}  // namespace postern::proxy::mcp
