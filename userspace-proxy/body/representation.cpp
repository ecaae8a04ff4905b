#include "userspace-proxy/body/representation.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy {
namespace {

bool is_utf8_of_type(std::string_view value, std::string_view wanted) {
  const std::string_view type = value.substr(0, value.find(';'));
  const std::string_view parameter = trim_blanks(value.substr(std::min(value.size(), type.size() + 1)));
  return equal_ignoring_case(trim_blanks(type), wanted) &&
         is_one_of(parameter, {"", "charset=utf-8", "charset=\"utf-8\""});
}

}  // namespace

std::optional<Fault> read_representation(const Head& request, std::string_view type, Reason unreadable,
                                         std::string& coding) {
  const auto count = [&](std::string_view name) {
    return std::ranges::count_if(request.fields,
                                 [&](const Field& field) { return field_name_reads_as(field.name, name); });
  };
  if (count("content-type") != 1 || !is_utf8_of_type(value_of(request.fields, "content-type"), type))
    return Fault{unreadable, fmt::format("the Content-Type must be {}, in UTF-8", type)};
  const std::string_view stated = value_of(request.fields, "content-encoding");
  if (count("content-encoding") > (stated.empty() ? 0 : 1) ||
      !is_one_of(stated, {"", "identity", "gzip", "deflate", "br", "zstd"})) {
    return Fault{unreadable, "the Content-Encoding must be one of gzip, deflate, br and zstd, or none"};
  }
  if (!equal_ignoring_case(stated, "identity")) coding = stated;
  return std::nullopt;
}

void drop_body_claims(Head& request) {
  drop_fields(request.fields, {"content-encoding", "content-md5", "content-digest", "repr-digest", "digest",
                               "x-amz-content-sha256", "trailer"});
}

}  // namespace postern::proxy
