#include "userspace-proxy/codec/http2_head.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "userspace-proxy/codec/http1_syntax.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kUsualBytes = 512;
constexpr std::size_t kUsualFields = 16;

template <typename Number>
bool read_number(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end();
}

// Takes the length, and leaves only the fields that go on to the next hop.
std::string_view strip(Head& head) {
  for (const auto& [name, value] : head.fields) {
    if (name != "content-length") continue;
    if (head.length) return "content-length is given twice";
    if (!read_number(value, head.length.emplace())) return "content-length is not a number";
  }
  std::erase_if(head.fields, [](const Field& field) {
    return field.name.starts_with(':') || belongs_to_connection(field.name);
  });
  return {};
}

}  // namespace

void FieldBlock::add(std::string_view name, std::string_view value) {
  if (fields_.empty()) {
    text_.reserve(kUsualBytes);
    fields_.reserve(kUsualFields);
  }
  value = trim_blanks(value);
  text_.append(name).append(value);
  fields_.push_back({name, value});
}

void FieldBlock::clear() {
  text_.clear();
  fields_.clear();
}

Fields FieldBlock::take() {
  std::string_view rest = text_;
  for (Field& field : fields_) {
    for (std::string_view* part : {&field.name, &field.value}) {
      *part = rest.substr(0, part->size());
      rest.remove_prefix(part->size());
    }
  }
  return std::exchange(fields_, {});
}

std::string_view read_http2_request(Head& head) {
  std::string_view target;
  for (const auto& [name, value] : head.fields) {
    if (name == ":method") head.method = value;
    if (name == ":scheme") head.scheme = value;
    if (name == ":authority") head.authority = value;
    if (name == ":path") target = value;
    if (name == "host") head.host = value;
    if (name == "te") head.accepts_trailers = true;
  }
  head.by_http2 = true;
  if (const std::string_view problem = strip(head); !problem.empty()) return problem;
  if (!is_token(head.method)) return "the method is malformed";
  if (head.method == "CONNECT") return {};
  if (head.authority.empty() && !head.host) return "the request names no host";
  if (!target.starts_with('/') && !(target == "*" && head.method == "OPTIONS"))
    return "the request's target is not a path";
  if (std::ranges::any_of(target, [](unsigned char c) { return c <= ' ' || c == 0x7f || c == '#'; }))
    return "the request's target has a space, a control character or a fragment";
  head.path = target.substr(0, target.find('?'));
  head.query = target.substr(head.path.size());
  return {};
}

std::string_view read_http2_reply(Head& head) {
  if (head.fields.empty() || head.fields[0].name != ":status" ||
      !read_number(head.fields[0].value, head.status) || head.status < 100 || head.status > 999 ||
      head.status == 101) {
    return "the status is malformed";
  }
  head.phrase = usual_phrase(head.status);
  const std::string_view problem = strip(head);
  if (head.is_interim() || head.status == 204) head.length.reset();
  return problem;
}

}  // namespace postern::proxy
