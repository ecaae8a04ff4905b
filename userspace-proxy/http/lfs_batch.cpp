#include "userspace-proxy/http/lfs_batch.hpp"

#include <boost/json/parse.hpp>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/http/json_keys.hpp"

namespace postern::proxy {
namespace {

// Under another type or coding, the same bytes could be read as a form that says something else.
bool is_plain_json(const Head& request) {
  std::size_t types = 0;
  for (const auto& [name, value] : request.fields) {
    if (field_name_reads_as(name, "content-encoding")) return false;
    if (!field_name_reads_as(name, "content-type")) continue;
    const std::string_view type = value.substr(0, value.find(';'));
    if (!is_one_of(type, {"application/vnd.git-lfs+json", "application/json"}) ||
        !is_one_of(value.substr(type.size()), {"", "; charset=utf-8", ";charset=utf-8"})) {
      return false;
    }
    if (equal_ignoring_case(name, "content-type")) ++types;
  }
  return types == 1;
}

}  // namespace

LfsOperation read_lfs_operation(const Head& request, std::string_view body) {
  if (!is_plain_json(request)) return LfsOperation::unread;
  boost::system::error_code error;
  const boost::json::value json = boost::json::parse(body, error);
  if (error || !json.is_object()) return LfsOperation::unread;

  // Parsers differ on which of two keys counts, and Go's ignores their case.
  std::size_t operations = 0;
  JsonKeys().feed(
      body, [&](std::string_view key) { operations += equal_ignoring_case(key, "operation") ? 1U : 0U; });
  const boost::json::value* operation = json.get_object().if_contains("operation");
  if (operations != 1 || operation == nullptr || !operation->is_string()) return LfsOperation::unread;
  if (operation->get_string() == "download") return LfsOperation::download;
  return operation->get_string() == "upload" ? LfsOperation::upload : LfsOperation::unread;
}

}  // namespace postern::proxy
