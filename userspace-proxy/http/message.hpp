// A request or reply, apart from how any version of HTTP frames it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace postern::proxy {

struct Field {
  std::string_view name;
  std::string_view value;

  bool operator==(const Field&) const = default;
};
using Fields = std::vector<Field>;

// Its views point into the codec that read it.
struct Head {
  std::string_view method;
  std::string_view scheme;               // empty unless the request's target names it
  std::string_view authority;            // likewise
  std::optional<std::string_view> host;  // the Host field
  std::string_view path;
  std::string_view query;  // with its question mark
  bool accepts_trailers = false;
  bool by_http2 = false;
  std::string_view upgrade;  // the protocols that a request offers, or the one that a 101 switches to

  std::uint16_t status = 0;
  std::string_view phrase;

  Fields fields;  // none that belongs to the connection
  bool has_body = false;
  std::optional<std::uint64_t> length;  // may be given without a body, as in a reply to HEAD

  // After a 101, the bytes of each direction are a body, whose end is a half-close.
  bool switches_protocols() const { return status == 101; }
  bool is_interim() const { return status / 100 == 1 && !switches_protocols(); }
};

// The two must be of one size.
bool same_letters(std::string_view one, std::string_view other);
// Most names that are compared differ in size, which then costs no call.
inline bool equal_ignoring_case(std::string_view one, std::string_view other) {
  return one.size() == other.size() && same_letters(one, other);
}
bool is_token(std::string_view text);
bool is_field_value(std::string_view text);
std::string_view trim_blanks(std::string_view text);
// Removes and returns the first element of a list.
std::string_view next_element(std::string_view& list, char separator = ',');
// As it is written there; empty for a URL that is relative.
std::string_view host_of_url(std::string_view url);
bool usually_has_body(std::string_view method);
bool is_idempotent(std::string_view method);
// What a head or trailers cost of maxUpload: their size in HTTP/1.1, near enough.
std::uint64_t upload_size(const Fields& fields);
std::uint64_t upload_size(const Head& request);
bool is_grpc(const Head& request);
// Hop-by-hop, framing and routing fields: each codec reads and writes its own.
bool belongs_to_connection(std::string_view name);

}  // namespace postern::proxy
