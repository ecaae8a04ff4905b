#include "userspace-proxy/mask/reply_mask.hpp"

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/mask/grpc_filter.hpp"
#include "userspace-proxy/mask/websocket_filter.hpp"

namespace postern::proxy {
namespace {

// In the order in which they were applied.
std::vector<std::string_view> codings_of(const Head& reply) {
  std::vector<std::string_view> codings;
  for (const Field& field : reply.fields) {
    if (!equal_ignoring_case(field.name, "content-encoding")) continue;
    for (std::string_view list = field.value; !list.empty();) {
      const std::string_view coding = next_element(list);
      // Some S3 servers keep an upload's aws-chunked as a label on the plain object.
      if (!coding.empty() && !is_one_of(coding, {"identity", "aws-chunked"})) codings.push_back(coding);
    }
  }
  return codings;
}

}  // namespace

void ReplyMask::prepare(Head& request, bool gets_credential) {
  active_ = !secrets_.empty();
  if (!gets_credential) return;
  undecodable_ = Undecodable::refuse;
  for (Field& field : request.fields) {
    if (is_one_of(field.name, {"accept-encoding", "grpc-accept-encoding", "connect-accept-encoding"})) {
      field.value = "identity";
    }
  }
  if (!active_ || range_) return;
  drop_fields(request.fields, {"sec-websocket-extensions", "available-dictionary", "a-im"});
  range_.emplace(request, secrets_.longest() - 1);
}

std::optional<Fault> ReplyMask::on_head(Head& reply) {
  if (!active_) return std::nullopt;
  if (reply.has_body || reply.switches_protocols()) {
    if (auto fault = choose_filter(reply)) return fault;
  }
  texts_.clear();
  mask(reply.phrase);
  mask(reply.fields);
  return range_ ? range_->narrow(reply) : std::nullopt;
}

std::optional<Fault> ReplyMask::choose_filter(const Head& reply) {
  const std::string_view upgrade = reply.switches_protocols() ? reply.upgrade : "";
  const std::vector<std::string_view> codings = codings_of(reply);
  const std::string_view type = value_of(reply.fields, "content-type");
  const bool has_messages = (starts_ignoring_case(type, "application/grpc") ||
                             starts_ignoring_case(type, "application/connect+")) &&
                            !starts_ignoring_case(type, "application/grpc-web-text");
  if (equal_ignoring_case(upgrade.substr(0, upgrade.find('/')), "websocket")) {
    filter_ = std::make_unique<WebSocketFilter>(secrets_, undecodable_);
  } else if (upgrade.empty() && !codings.empty() && reply.length != 0) {
    const std::string_view range = value_of(reply.fields, "content-range");
    const bool from_middle = starts_ignoring_case(range, "bytes") &&
                             !starts_ignoring_case(range, "bytes 0-") &&
                             !starts_ignoring_case(range, "bytes *");
    auto decoder = codings.size() == 1 && !from_middle ? make_decoder(codings.front()) : nullptr;
    if (!decoder && undecodable_ == Undecodable::refuse) {
      return Fault{Reason::unscannable_reply, from_middle
                                                  ? "it is a part from the middle of a compressed body"
                                                  : "its Content-Encoding is not gzip, deflate, br or zstd"};
    }
    filter_ = std::make_unique<CompressedFilter>(secrets_, std::move(decoder), undecodable_);
  } else if (has_messages) {
    const std::string_view coding = value_of(reply.fields, "grpc-encoding");
    filter_ = std::make_unique<GrpcFilter>(
        secrets_, coding.empty() ? value_of(reply.fields, "connect-content-encoding") : coding, undecodable_);
  } else {
    filter_ = std::make_unique<Masker>(secrets_);
  }
  return std::nullopt;
}

std::optional<Fault> ReplyMask::on_body(std::string_view bytes) {
  if (active_ && !filter_) filter_ = std::make_unique<Masker>(secrets_);
  if (filter_) return filter_->feed(bytes, [this](std::string_view part) { send(part); });
  sink_(bytes);
  return std::nullopt;
}

std::optional<Fault> ReplyMask::on_end(Fields& trailers) {
  if (active_) mask(trailers);
  return filter_ ? filter_->finish([this](std::string_view part) { send(part); }) : std::nullopt;
}

void ReplyMask::send(std::string_view bytes) {
  if (range_) bytes = range_->trim(bytes);
  if (!bytes.empty()) sink_(bytes);
}

void ReplyMask::mask(std::string_view& text) {
  auto masked = masked_copy(secrets_, text);
  if (!masked) return;
  found_in_fields_ = true;
  text = texts_.emplace_front(std::move(*masked));
}

void ReplyMask::mask(Fields& fields) {
  for (Field& field : fields) {
    mask(field.name);
    mask(field.value);
  }
}

}  // namespace postern::proxy
