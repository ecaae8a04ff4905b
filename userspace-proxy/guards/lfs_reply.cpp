#include "userspace-proxy/guards/lfs_reply.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "common/policy/host.hpp"
#include "common/policy/requests/git.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy {
namespace {

// Behind a gateway, a server's links may bear another name than the one that was dialled.
bool is_for_another_store(const boost::json::value* href, const Recipients& recipients) {
  if (href == nullptr || !href->is_string()) return false;
  const std::string_view url = href->get_string();
  const auto host = normalize_host(host_of_url(url));
  return host && !recipients.includes(*host) && !contains_ignoring_case(url, "/gitlab-lfs/") &&
         !contains_ignoring_case(url, "/info/lfs/");
}

// An action is an object with `href` and `header`. Servers put it under `actions`, and old ones under
// `_links`. The parser nests 32 deep at most.
bool withhold_tokens(boost::json::value& value, const Recipients& recipients) {
  bool found = false;
  if (value.is_array()) {
    for (boost::json::value& item : value.get_array()) found = withhold_tokens(item, recipients) || found;
  }
  if (!value.is_object()) return found;
  boost::json::object& object = value.get_object();
  boost::json::value* headers = object.if_contains("header");
  if (headers != nullptr && headers->is_object() &&
      !is_for_another_store(object.if_contains("href"), recipients)) {
    for (auto& header : headers->get_object()) {
      if (header_login(header.key()) == Login::never) continue;
      // Without the header, git-lfs would ask its user for a password.
      header.value() = "postern-placeholder";
      found = true;
    }
  }
  for (auto& member : object) found = withhold_tokens(member.value(), recipients) || found;
  return found;
}

bool is_lfs_reply(const Head& request, const Head& reply) {
  return request.method == "POST" && reply.status / 100 == 2 && reply.has_body &&
         (is_lfs_batch(request.method, request.path) ||
          starts_ignoring_case(value_of(reply.fields, "content-type"), "application/vnd.git-lfs+json"));
}

}  // namespace

std::optional<Fault> LfsReply::on_body(std::string_view bytes) {
  if (body_.size() + bytes.size() > kMaxLfsReplyBytes)
    return Fault{Reason::unscannable_reply,
                 "an LFS reply may take " + std::to_string(kMaxLfsReplyBytes >> 20U) + " MiB"};
  body_ += bytes;
  return std::nullopt;
}

std::optional<Fault> LfsReply::on_end(const Recipients& recipients) {
  if (body_.empty()) return std::nullopt;
  boost::system::error_code error;
  boost::json::value json = boost::json::parse(body_, error);
  if (error) return Fault{Reason::unscannable_reply, "an LFS reply is not JSON"};
  withheld_token_ = withhold_tokens(json, recipients);
  if (withheld_token_) body_ = boost::json::serialize(json);
  return std::nullopt;
}

std::optional<Fault> LfsReplyGuard::reply_head(Head& reply) {
  if (context().credentials.empty() || !is_lfs_reply(*context().request, reply))
    return Guard::reply_head(reply);
  if (!is_one_of(value_of(reply.fields, "content-encoding"), {"", "identity"}))
    return Fault{Reason::unscannable_reply, "an LFS reply is compressed, though postern asked for it plain"};
  // The body will change.
  reply.length.reset();
  drop_fields(reply.fields, {"content-md5", "content-digest", "repr-digest", "digest"});
  reply_.emplace();
  return Guard::reply_head(reply);
}

std::optional<Fault> LfsReplyGuard::reply_end(Fields& trailers) {
  if (reply_ && !reply_->body().empty()) {
    if (auto fault = reply_->on_end(context().services.recipients)) return fault;
    if (auto fault = Guard::reply_body(reply_->body())) return fault;
  }
  return Guard::reply_end(trailers);
}

}  // namespace postern::proxy
