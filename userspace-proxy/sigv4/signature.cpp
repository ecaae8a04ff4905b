#include "userspace-proxy/sigv4/signature.hpp"

#include <fmt/ranges.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <new>
#include "common/sha256.hpp"
#include "common/words.hpp"

namespace postern::proxy::sigv4 {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

std::string_view bytes_of(const Digest& digest) {
  return {reinterpret_cast<const char*>(digest.data()), digest.size()};
}

Digest hmac(std::string_view key, std::string_view text) {
  Digest digest{};
  if (::HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
             reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
             nullptr) == nullptr) {
    throw std::bad_alloc();
  }
  return digest;
}

std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  return part;
}

void append_encoded(std::string& out, char c) {
  if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '.' || c == '_' || c == '~') {
    out += c;
  } else {
    out += fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
}

// Decodes, and encodes again in the one way that AWS does.
std::string reencode(std::string_view text, char plus) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = text.data() + at + 1;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      append_encoded(out, static_cast<char>(byte));
      at += 2;
    } else {
      append_encoded(out, text[at] == '+' ? plus : text[at]);
    }
  }
  return out;
}

// Services other than S3 normalise the path, and encode what is already encoded.
std::string canonical_path(std::string_view path, bool as_it_is) {
  std::vector<std::string> segments;
  for (std::string_view rest = path.substr(path.starts_with('/') ? 1 : 0); !rest.empty();) {
    const std::string_view segment = take_until(rest, '/');
    if (as_it_is) {
      segments.push_back(reencode(segment, '+'));
    } else if (segment == "..") {
      if (!segments.empty()) segments.pop_back();
    } else if (!segment.empty() && segment != ".") {
      std::string& encoded = segments.emplace_back();
      for (const char c : segment) append_encoded(encoded, c);
    }
  }
  return fmt::format("/{}{}", fmt::join(segments, "/"), !segments.empty() && path.ends_with('/') ? "/" : "");
}

std::string canonical_query(std::string_view query) {
  std::vector<std::pair<std::string, std::string>> parameters;
  for (std::string_view rest = query.substr(query.starts_with('?') ? 1 : 0); !rest.empty();) {
    std::string_view value = take_until(rest, '&');
    if (value.empty()) continue;
    const std::string_view name = take_until(value, '=');
    parameters.emplace_back(reencode(name, ' '), reencode(value, ' '));
  }
  std::ranges::sort(parameters);
  std::string out;
  for (const auto& [name, value] : parameters)
    out += fmt::format("{}{}={}", out.empty() ? "" : "&", name, value);
  return out;
}

std::string with_single_spaces(std::string_view value) {
  std::string out;
  for (const char c : value) {
    if (c != ' ' && c != '\t') {
      out += c;
    } else if (!out.empty() && out.back() != ' ') {
      out += ' ';
    }
  }
  if (out.ends_with(' ')) out.pop_back();
  return out;
}

std::map<std::string, std::string> signed_fields(const Message& message) {
  std::map<std::string, std::string> fields{{"host", std::string(message.authority)}};
  for (const Field& field : message.fields) {
    std::string name = to_lower(field.name);
    if (!name.starts_with("x-amz-") && name != "content-type" && name != "content-md5") continue;
    const auto [entry, is_first] = fields.try_emplace(std::move(name));
    entry->second += (is_first ? "" : ",") + with_single_spaces(field.value);
  }
  return fields;
}

std::string_view day_of(std::string_view time) {
  return time.substr(0, 8);
}

std::string credential_scope(const Scope& scope, std::string_view time) {
  return fmt::format("{}/{}/{}/aws4_request", day_of(time), scope.region, scope.service);
}

Secret signing_key(const Keys& keys, const Scope& scope, std::string_view time) {
  std::string seed = fmt::format("AWS4{}", keys.secret.reveal());
  Digest key = hmac(seed, day_of(time));
  ::explicit_bzero(seed.data(), seed.size());
  for (const std::string_view part :
       {std::string_view(scope.region), std::string_view(scope.service), {"aws4_request"}})
    key = hmac(bytes_of(key), part);
  Secret result(bytes_of(key));
  ::explicit_bzero(key.data(), key.size());
  return result;
}

}  // namespace

std::optional<Keys> Keys::parse(std::string_view value) {
  Keys keys{.id = std::string(take_until(value, ':'))};
  keys.secret = Secret(take_until(value, ':'));
  keys.session_token = Secret(value);
  if (!is_token(keys.id) || keys.secret.empty() || !is_field_value(value)) return std::nullopt;
  return keys;
}

std::string timestamp(std::chrono::system_clock::time_point time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(std::chrono::floor<std::chrono::seconds>(time - day));
  return fmt::format("{:04}{:02}{:02}T{:02}{:02}{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

std::string authorization(const Keys& keys, const Scope& scope, std::string_view time,
                          const Message& message) {
  std::string lines;
  std::string names;
  for (const auto& [name, value] : signed_fields(message)) {
    lines += name + ':' + value + '\n';
    names += (names.empty() ? "" : ";") + name;
  }
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", message.method, canonical_path(message.path, scope.is_s3()),
                  canonical_query(message.query), lines, names, message.payload_hash);
  const std::string place = credential_scope(scope, time);
  const Digest signature =
      hmac(signing_key(keys, scope, time).reveal(),
           fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, place, sha256_hex(canonical)));
  return fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", keys.id, place,
                     names, to_hex(bytes_of(signature)));
}

SignatureChain::SignatureChain(const Keys& keys, const Scope& scope, std::string_view time,
                               std::string_view seed)
    : key_(signing_key(keys, scope, time)),
      time_and_scope_(fmt::format("{}\n{}", time, credential_scope(scope, time))),
      last_(seed) {}

const std::string& SignatureChain::sign_chunk(std::string_view data) {
  return sign("AWS4-HMAC-SHA256-PAYLOAD", sha256_hex("") + '\n' + sha256_hex(data));
}

const std::string& SignatureChain::sign_trailer(std::string_view fields) {
  return sign("AWS4-HMAC-SHA256-TRAILER", sha256_hex(fields));
}

const std::string& SignatureChain::sign(std::string_view algorithm, std::string_view hashes) {
  last_ = to_hex(bytes_of(
      hmac(key_.reveal(), fmt::format("{}\n{}\n{}\n{}", algorithm, time_and_scope_, last_, hashes))));
  return last_;
}

}  // namespace postern::proxy::sigv4
