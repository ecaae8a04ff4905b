#include "userspace-proxy/guards/reach.hpp"

#include "common/policy/query.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy::sigv4 {
namespace {

bool reaches_further(std::string_view name, std::string_view value) {
  if (equal_ignoring_case(name, "x-amz-acl"))
    return value != "private" && value != "bucket-owner-full-control";
  return is_one_of(name, {"x-amz-copy-source", "x-amz-rename-source"}) ||
         starts_ignoring_case(name, "x-amz-grant-");
}

Fault refusal(std::string_view name) {
  return {Reason::unsupported_request,
          std::string(name.substr(0, 80)) + " is not signed under a rule that lists paths"};
}

}  // namespace

std::optional<Fault> check_reach(const Head& request, const EgressRule& rule,
                                 const RuleInjections& injections) {
  if (!injections.signing ||
      std::ranges::all_of(rule.http, [](const RequestCondition& one) { return one.paths.empty(); })) {
    return std::nullopt;
  }
  for (const Field& field : request.fields) {
    if (reaches_further(field.name, field.value)) return refusal(field.name);
  }
  // S3 takes these as parameters too, for presigned URLs.
  for (std::string_view rest = request.query; !rest.empty();) {
    const std::string_view part = rest.substr(1, rest.find('&', 1) - 1);
    rest.remove_prefix(part.size() + 1);
    const std::string_view name = part.substr(0, part.find('='));
    if (reaches_further(decode_query_text(name), part.substr(std::min(name.size() + 1, part.size()))))
      return refusal(name);
  }
  return std::nullopt;
}

}  // namespace postern::proxy::sigv4
