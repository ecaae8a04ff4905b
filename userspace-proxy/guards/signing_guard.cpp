#include "userspace-proxy/guards/signing_guard.hpp"

#include <utility>

#include "common/sha256.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy::sigv4 {
namespace {

constexpr std::string_view kHashField = "x-amz-content-sha256";
constexpr std::string_view kUnsigned = "UNSIGNED-PAYLOAD";
constexpr std::string_view kSignedChunks = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD";
constexpr std::string_view kSignedChunksAndTrailer = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER";
constexpr std::size_t kHeldBytesPerMiB = 131072;  // of the worker's memory

bool has_signed_chunks(std::string_view mode) {
  return mode == kSignedChunks || mode == kSignedChunksAndTrailer;
}

// The origin holds the body to a hash that the client states.
bool is_signable(std::string_view mode) {
  return mode == kUnsigned || mode == "STREAMING-UNSIGNED-PAYLOAD-TRAILER" || has_signed_chunks(mode) ||
         (mode.size() == 64 && mode.find_first_not_of("0123456789abcdef") == std::string_view::npos);
}

bool needs_body(const Head& request, const RuleInjections& injections) {
  return injections.signing && request.has_body && !injections.signing->scope.is_s3() &&
         value_of(request.fields, kHashField).empty();
}

Fault too_large() {
  return {Reason::unsignable_payload, "a body with no x-amz-content-sha256 may take " +
                                          std::to_string(Payload::kMaxBytes >> 20U) + " MiB"};
}

// What is left of a presigned URL would be a second signature.
Secret without_presigning(std::string_view query) {
  std::string kept;
  kept.reserve(query.size());
  while (!query.empty()) {
    const std::string_view part = query.substr(1, query.find('&', 1) - 1);
    query.remove_prefix(part.size() + 1);
    if (!is_one_of(part.substr(0, part.find('=')),
                   {"x-amz-algorithm", "x-amz-credential", "x-amz-date", "x-amz-expires",
                    "x-amz-security-token", "x-amz-signature", "x-amz-signedheaders"})) {
      kept.append(kept.empty() ? "?" : "&").append(part);
    }
  }
  Secret result(kept);
  ::explicit_bzero(kept.data(), kept.size());
  return result;
}

}  // namespace

std::optional<Fault> Payload::begin(const Head& request, const RuleInjections& injections) {
  if (!needs_body(request, injections)) return std::nullopt;
  if (request.length > kMaxBytes) return too_large();
  collects_ = collecting_ = true;
  return std::nullopt;
}

std::optional<Fault> Payload::on_body(std::string_view bytes, const Limits& limits) {
  if (!collecting_) return std::nullopt;
  if (bytes_.size() + bytes.size() > kMaxBytes) return too_large();
  if (held_ + bytes.size() > limits.memory_mib * kHeldBytesPerMiB) return too_much_held();
  bytes_ += bytes;
  held_ += bytes.size();
  return std::nullopt;
}

std::optional<Fault> Payload::check(const Head& request, const RuleInjections& injections) const {
  if (!injections.signing) return std::nullopt;
  const InjectedField& credential = injections.signing->keys;
  if (!Keys::parse(credential.value.reveal())) {
    return Fault{Reason::credential_unavailable,
                 credential.credential + " is not ACCESS_KEY_ID:SECRET_ACCESS_KEY[:SESSION_TOKEN]"};
  }
  if (const std::string_view mode = value_of(request.fields, kHashField); !mode.empty() && !is_signable(mode))
    return Fault{Reason::unsignable_payload, "x-amz-content-sha256 is " + std::string(mode.substr(0, 80))};
  if (needs_body(request, injections) && !collects_)
    return Fault{Reason::unsignable_payload, "the body had begun under a rule that does not sign"};
  return std::nullopt;
}

std::optional<Fault> Payload::send(std::string_view bytes, const Limits& limits, Stream& origin) {
  if (chunks_) return chunks_->on_body(bytes, limits.memory_mib * kHeldBytesPerMiB, origin);
  origin.on_body(bytes);
  return std::nullopt;
}

std::optional<Fault> Payload::flush(Stream& origin) {
  const std::unique_ptr<ChunkSigner> chunks = std::move(chunks_);
  return chunks ? chunks->on_end(origin) : std::nullopt;
}

Signed::Signed(Head& request, const RuleInjections& injections, Payload& payload,
               std::chrono::system_clock::time_point now)
    : request_(request) {
  payload.chunks_.reset();
  if (!injections.signing) return;
  const Scope& scope = injections.signing->scope;
  Keys keys = Keys::parse(injections.signing->keys.value.reveal()).value();
  time_ = timestamp(now);
  query_ = without_presigning(request.query);
  payload_hash_ = value_of(request.fields, kHashField);
  const bool states_hash = !payload_hash_.empty() || scope.is_s3();
  if (payload_hash_.empty())
    payload_hash_ = scope.is_s3() && request.has_body ? std::string(kUnsigned) : sha256_hex(payload.bytes());

  Fields fields = request.fields;
  drop_fields(fields, {"authorization", "x-amz-date", "x-amz-security-token", kHashField});
  fields.push_back({"x-amz-date", time_});
  if (states_hash) fields.push_back({kHashField, payload_hash_});
  // Moving a Secret leaves its bytes where they are.
  if (!keys.session_token.empty()) fields.push_back({"x-amz-security-token", keys.session_token.reveal()});
  authorization_ = authorization(
      keys, scope, time_,
      {request.method, request.authority, request.path, query_.reveal(), fields, payload_hash_});
  fields.push_back({"authorization", authorization_});
  if (request.has_body && has_signed_chunks(payload_hash_)) {
    const std::string seed = authorization_.substr(authorization_.size() - kSignatureSize);
    payload.chunks_ = std::make_unique<ChunkSigner>(SignatureChain(keys, scope, time_, seed),
                                                    payload_hash_ == kSignedChunksAndTrailer, payload.held_);
  }

  keys_ = std::move(keys);
  own_fields_ = std::exchange(request.fields, std::move(fields));
  own_query_ = std::exchange(request.query, query_.reveal());
}

Signed::~Signed() {
  if (!keys_) return;
  request_.fields = std::move(own_fields_);
  request_.query = own_query_;
}

}  // namespace postern::proxy::sigv4
