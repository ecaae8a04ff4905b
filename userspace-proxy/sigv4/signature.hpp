// AWS Signature Version 4, as plain functions over a request's parts.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "common/secret.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy::sigv4 {

constexpr std::size_t kSignatureSize = 64;

struct Keys {
  // From ACCESS_KEY_ID:SECRET_ACCESS_KEY, or that and :SESSION_TOKEN.
  static std::optional<Keys> parse(std::string_view value);

  std::string id;
  Secret secret;
  Secret session_token;
};

struct Scope {
  std::string region;
  std::string service;

  // S3 and its kin sign a path as it is, and want the payload's hash in a header.
  bool is_s3() const { return service == "s3" || service.starts_with("s3-") || service == "s3express"; }
};

struct Message {
  std::string_view method;
  std::string_view authority;
  std::string_view path;
  std::string_view query;  // with or without its question mark
  const Fields& fields;    // X-Amz-Date among them
  std::string_view payload_hash;
};

// As X-Amz-Date has it.
std::string timestamp(std::chrono::system_clock::time_point time);
// The value of Authorization. It covers the host, Content-Type, Content-MD5 and every X-Amz- field.
std::string authorization(const Keys& keys, const Scope& scope, std::string_view time,
                          const Message& message);

// The signatures of a body's chunks. Each covers the one before, and the first covers `seed`, the request's.
// It keeps the key that it began with.
class SignatureChain {
 public:
  SignatureChain(const Keys& keys, const Scope& scope, std::string_view time, std::string_view seed);

  const std::string& sign_chunk(std::string_view data);
  // Takes a line of `name:value` for each field, in order of name.
  const std::string& sign_trailer(std::string_view fields);

 private:
  const std::string& sign(std::string_view algorithm, std::string_view hashes);

  Secret key_;
  std::string time_and_scope_;
  std::string last_;
};

}  // namespace postern::proxy::sigv4
