#include "userspace-proxy/http/method_override.hpp"

#include "common/policy/requests/query.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy {
namespace {

constexpr std::string_view kField = "_method";
constexpr std::size_t kMaxNameLength = 64;

constexpr std::uint64_t window_of(std::string_view text) {
  std::uint64_t window = 0;
  for (const char c : text) window = window << 8U | static_cast<unsigned char>(c);
  return window;
}

bool is_override_parameter(std::string_view name) {
  return std::ranges::any_of(Names{kField, "$httpMethod", "_HttpMethod", "x-http-method-override"},
                             [&](std::string_view known) { return query_name_reads_as(name, known); });
}

// Could more letters make the field's name of it?
bool begins_field(const std::string& word) {
  for (std::size_t known = 1; known < kField.size() && !word.empty(); ++known) {
    if (query_name_reads_as(word + std::string(kField.substr(known)), kField)) return true;
  }
  return false;
}

// In another charset, other bytes spell the field's name.
bool names_foreign_charset(std::string_view type) {
  constexpr std::string_view kName = "charset";
  for (; !type.empty(); type.remove_prefix(1)) {
    if (!starts_ignoring_case(type, kName)) continue;
    std::string_view rest = trim_blanks(type.substr(0, type.find(';')).substr(kName.size()));
    if (rest.starts_with('*')) return true;
    if (!rest.starts_with('=')) continue;
    rest = trim_blanks(rest.substr(1));
    if (rest.size() >= 2 && rest.starts_with('"') && rest.ends_with('"'))
      rest = rest.substr(1, rest.size() - 2);
    if (!is_one_of(rest, {"utf-8", "utf8", "us-ascii", "iso-8859-1"})) return true;
  }
  return false;
}

char upper(int byte) {
  return static_cast<char>(byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte);
}

}  // namespace

bool overrides_method(std::string_view field_name) {
  return std::ranges::any_of(Names{"x-http-method-override", "x-http-method", "x-method-override"},
                             [&](std::string_view known) { return field_name_reads_as(field_name, known); });
}

std::vector<std::string> overriding_methods(const Head& request) {
  std::vector<std::string> methods;
  for (const auto& [name, value] : request.fields) {
    if (overrides_method(name))
      std::ranges::transform(value, std::back_inserter(methods.emplace_back()), upper);
  }
  for (std::string_view query = request.query.substr(request.query.empty() ? 0 : 1); !query.empty();) {
    auto [name, value] = take_query_parameter(query, "&;");
    if (!is_override_parameter(name)) continue;
    std::string& method = methods.emplace_back();
    while (!value.empty()) method += upper(take_query_byte(value));
  }
  return methods;
}

MethodFieldWatch::MethodFieldWatch(const Head& request) {
  if (!request.has_body || !equal_ignoring_case(request.method, "POST")) return;
  // Rack reads a body as a form when it has no type, or is multipart without a boundary.
  form_ = value_of(request.fields, "content-type").empty();
  bool foreign = false;
  for (const auto& [name, value] : request.fields) {
    encoded_ = encoded_ ||
               (equal_ignoring_case(name, "content-encoding") && !equal_ignoring_case(value, "identity"));
    if (!field_name_reads_as(name, "content-type")) continue;
    const bool multipart = contains_ignoring_case(value, "multipart/");
    multipart_ = multipart_ || multipart;
    form_ = form_ || value.find_first_of(";,") == 0 || contains_ignoring_case(value, "urlencoded") ||
            (multipart && (!contains_ignoring_case(value, "boundary=") || value.ends_with('=')));
    json_ = json_ || contains_ignoring_case(value, "json");
    // These put their JSON in binary frames.
    encoded_ = encoded_ || starts_ignoring_case(value, "application/grpc") ||
               starts_ignoring_case(value, "application/connect+");
    foreign = foreign || names_foreign_charset(value);
  }
  // Whichever of the three it is, it then counts as a form that cannot be read.
  if (foreign && applies()) form_ = encoded_ = true;
}

bool MethodFieldWatch::finds(std::string_view bytes) {
  if (form_) read_form(bytes);
  if (multipart_) read_multipart(bytes);
  if (json_) keys_.feed(bytes, [this](std::string_view key) { found_ = found_ || key == kField; });
  // Some parsers detect UTF-16 and UTF-32 by their zero bytes, which JSON in UTF-8 never has.
  if (json_ && !multipart_ && !encoded_ && bytes.find('\0') != std::string_view::npos) found_ = true;
  return found_;
}

void MethodFieldWatch::read_form(std::string_view bytes) {
  for (const char c : bytes) {
    if (c == '&' || c == ';') {
      in_value_ = false;
      name_.clear();
    } else if (in_value_) {
      continue;
    } else if (c == '=') {
      in_value_ = true;
      found_ = found_ || query_name_reads_as(name_, kField);
    } else if (name_.size() < kMaxNameLength) {
      name_ += c;
      // What frameworks drop from a name's start must not use up the room.
      if (name_.size() <= 3 && is_one_of(name_, {" ", "+", "[", "]", "%20", "%5b", "%5d"})) name_.clear();
    }
  }
}

// Parsers differ widely on a part's head, so any word in one counts, from its Content-Disposition or
// Content-ID to the empty line. PHP joins a line without a colon to the one before, and ends a line at a zero
// byte.
void MethodFieldWatch::read_multipart(std::string_view bytes) {
  constexpr std::string_view kDelimiters = "\"'=:; \t\r\n";
  for (const char c : bytes) {
    window_ = window_ << 8U | static_cast<unsigned char>(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    if (!in_part_head_) {
      in_part_head_ = window_ == window_of("-disposi") || window_ == window_of("ntent-id");
    } else if (c == '\0' || kDelimiters.find(c) != std::string_view::npos) {
      in_part_head_ = static_cast<std::uint32_t>(window_) != window_of("\r\n\r\n");
      const bool may_go_on = in_part_head_ && (c == '\r' || c == '\n' || c == '\0') && begins_field(word_);
      found_ = found_ || query_name_reads_as(word_, kField) || (may_go_on && c == '\0');
      if (!may_go_on) word_.clear();
    } else if (c != '\\' && word_.size() < kMaxNameLength && (!word_.empty() || (c != '[' && c != ']'))) {
      word_ += c;
    }
  }
}

}  // namespace postern::proxy
