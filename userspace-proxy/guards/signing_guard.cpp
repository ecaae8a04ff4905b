#include "userspace-proxy/guards/signing_guard.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "common/policy/requests/query.hpp"
#include "common/sha256.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy {
namespace {

constexpr std::string_view kHashField = "x-amz-content-sha256";
constexpr std::string_view kUnsigned = "UNSIGNED-PAYLOAD";
constexpr std::string_view kSignedChunks = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD";
constexpr std::string_view kSignedChunksAndTrailer = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER";
constexpr std::size_t kMaxPayloadBytes = std::size_t{32} << 20U;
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

Fault payload_too_large() {
  return {Reason::unsignable_payload,
          "a body with no x-amz-content-sha256 may take " + std::to_string(kMaxPayloadBytes >> 20U) + " MiB"};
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

bool reaches_further(std::string_view name, std::string_view value) {
  if (equal_ignoring_case(name, "x-amz-acl"))
    return value != "private" && value != "bucket-owner-full-control";
  return is_one_of(name, {"x-amz-copy-source", "x-amz-rename-source"}) ||
         starts_ignoring_case(name, "x-amz-grant-");
}

Fault out_of_reach(std::string_view name) {
  return {Reason::unsupported_request,
          std::string(name.substr(0, 80)) + " is not signed under a rule that lists paths"};
}

// A signature would vouch for fields that act on more than the request's path. So under a rule that lists
// paths, this refuses a request that names another object or grants access.
std::optional<Fault> check_reach(const Head& request, const EgressRule& rule) {
  if (std::ranges::all_of(rule.http, [](const RequestCondition& one) { return one.paths.empty(); })) {
    return std::nullopt;
  }
  for (const Field& field : request.fields) {
    if (reaches_further(field.name, field.value)) return out_of_reach(field.name);
  }
  // S3 takes these as parameters too, for presigned URLs.
  for (std::string_view rest = request.query; !rest.empty();) {
    const std::string_view part = rest.substr(1, rest.find('&', 1) - 1);
    rest.remove_prefix(part.size() + 1);
    const std::string_view name = part.substr(0, part.find('='));
    if (reaches_further(decode_query_text(name), part.substr(std::min(name.size() + 1, part.size()))))
      return out_of_reach(name);
  }
  return std::nullopt;
}

}  // namespace

std::size_t SigningGuard::max_held() const {
  return context().settings().limits.memory_mib * kHeldBytesPerMiB;
}

std::optional<Fault> SigningGuard::on_head(Head& request) {
  if (!needs_body(request, context().injections())) return std::nullopt;
  if (request.length > kMaxPayloadBytes) return payload_too_large();
  body_state_ = Body::collecting;
  return std::nullopt;
}

std::optional<Fault> SigningGuard::on_body(std::string_view bytes) {
  if (!collects()) return std::nullopt;
  std::size_t& held = context().services.payload_bytes;
  if (body_.size() + bytes.size() > kMaxPayloadBytes) return payload_too_large();
  if (held + bytes.size() > max_held()) return sigv4::too_much_held();
  body_ += bytes;
  held += bytes.size();
  return std::nullopt;
}

std::optional<Fault> SigningGuard::on_route(Head& request) {
  const RuleInjections& injections = context().injections();
  if (!injections.signing) return std::nullopt;
  if (auto fault = check_reach(request, *context().rule)) return fault;
  if (const std::string_view mode = value_of(request.fields, kHashField); !mode.empty() && !is_signable(mode))
    return Fault{Reason::unsignable_payload, "x-amz-content-sha256 is " + std::string(mode.substr(0, 80))};
  if (needs_body(request, injections) && body_state_ != Body::held)
    return Fault{Reason::unsignable_payload, "the body had begun under a rule that does not sign"};
  return std::nullopt;
}

std::optional<Fault> SigningGuard::send_head(Head& request) {
  chunks_.reset();
  const std::optional<Signing>& signing = context().injections().signing;
  if (!signing) return Guard::send_head(request);
  const sigv4::Scope& scope = signing->scope;
  const sigv4::Keys& keys = signing->parsed.value();
  const std::string time = sigv4::timestamp(std::chrono::system_clock::now());
  const Secret query = without_presigning(request.query);
  std::string hash(value_of(request.fields, kHashField));
  const bool states_hash = !hash.empty() || scope.is_s3();
  if (hash.empty()) hash = scope.is_s3() && request.has_body ? std::string(kUnsigned) : sha256_hex(body_);

  Head copy = request;
  copy.query = query.reveal();
  Fields& fields = copy.fields;
  drop_fields(fields, {"authorization", "x-amz-date", "x-amz-security-token", kHashField});
  fields.push_back({"x-amz-date", time});
  if (states_hash) fields.push_back({kHashField, hash});
  if (!keys.session_token.empty()) fields.push_back({"x-amz-security-token", keys.session_token.reveal()});
  const std::string authorization = sigv4::authorization(
      keys, scope, time, {copy.method, copy.authority, copy.path, copy.query, fields, hash});
  fields.push_back({"authorization", authorization});
  if (request.has_body && has_signed_chunks(hash)) {
    const std::string seed = authorization.substr(authorization.size() - sigv4::kSignatureSize);
    chunks_ = std::make_unique<sigv4::ChunkSigner>(sigv4::SignatureChain(keys, scope, time, seed),
                                                   hash == kSignedChunksAndTrailer,
                                                   context().services.payload_bytes);
  }
  return Guard::send_head(copy);
}

ByteSink SigningGuard::chunk_sink(std::optional<Fault>& fault) {
  return [this, &fault](std::string_view chunk) {
    if (!fault) fault = Guard::send_body(chunk);
  };
}

std::optional<Fault> SigningGuard::send_body(std::string_view bytes) {
  if (!chunks_) return Guard::send_body(bytes);
  std::optional<Fault> later_fault;
  if (auto fault = chunks_->on_body(bytes, max_held(), chunk_sink(later_fault))) return fault;
  return later_fault;
}

std::optional<Fault> SigningGuard::send_end(Fields& trailers) {
  if (const std::unique_ptr<sigv4::ChunkSigner> chunks = std::move(chunks_)) {
    std::optional<Fault> later_fault;
    if (auto fault = chunks->on_end(chunk_sink(later_fault))) return fault;
    if (later_fault) return later_fault;
  }
  return Guard::send_end(trailers);
}

}  // namespace postern::proxy
