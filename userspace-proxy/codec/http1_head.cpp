#include "userspace-proxy/codec/http1_head.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "userspace-proxy/codec/http1_syntax.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxConnectionOptions = 16;

class ConnectionFields {
 public:
  ConnectionFields(Head& head, Http1Traits& traits) : head_(head), traits_(traits) {}

  // Leaves in the head only the fields that go on to the next hop.
  std::string_view extract() {
    for (const Field& field : head_.fields) {
      if (const std::string_view problem = read(field); !problem.empty()) return problem;
    }
    if (traits_.chunked && head_.length) return "both Content-Length and Transfer-Encoding are given";
    if (traits_.chunked && !traits_.is_http11) return "HTTP/1.0 has no Transfer-Encoding";
    traits_.keep_alive = !has_option("close") && (traits_.is_http11 || has_option("keep-alive"));
    if (!traits_.is_http11 || (head_.status == 0 && !has_option("upgrade"))) head_.upgrade = {};
    std::erase_if(head_.fields, [this](const Field& field) {
      return belongs_to_connection(field.name) || has_option(field.name);
    });
    return {};
  }

 private:
  bool has_option(std::string_view name) const {
    return std::ranges::any_of(std::span(options_).first(option_count_),
                               [&](std::string_view option) { return equal_ignoring_case(option, name); });
  }

  void read_idle_time(std::string_view list) {
    constexpr std::string_view kName = "timeout=";
    while (!list.empty()) {
      const std::string_view element = next_element(list);
      if (element.starts_with(kName))
        std::from_chars(element.begin() + kName.size(), element.end(), traits_.idle_seconds);
    }
  }

  std::string_view read(Field field) {
    const bool is_request = head_.status == 0;
    if (equal_ignoring_case(field.name, "content-length")) {
      std::uint64_t length = 0;
      const auto [end, error] = std::from_chars(field.value.begin(), field.value.end(), length);
      if (error != std::errc{} || end != field.value.end() || length > INT64_MAX)
        return "Content-Length is not a number";
      if (head_.length && (is_request || head_.length != length)) return "Content-Length is given twice";
      head_.length = length;
    } else if (equal_ignoring_case(field.name, "transfer-encoding")) {
      if (traits_.chunked || !equal_ignoring_case(field.value, "chunked"))
        return "Transfer-Encoding is not just chunked";
      traits_.chunked = true;
    } else if (is_request && equal_ignoring_case(field.name, "host")) {
      if (head_.host) return "Host is given twice";
      head_.host = field.value;
    } else if (equal_ignoring_case(field.name, "te")) {
      while (!field.value.empty())
        head_.accepts_trailers |= equal_ignoring_case(next_element(field.value), "trailers");
    } else if (equal_ignoring_case(field.name, "upgrade")) {
      if (head_.switches_protocols() && !head_.upgrade.empty()) return "Upgrade is given twice";
      if (head_.upgrade.empty() && (is_request || head_.switches_protocols())) head_.upgrade = field.value;
    } else if (!is_request && equal_ignoring_case(field.name, "keep-alive")) {
      read_idle_time(field.value);
    } else if (equal_ignoring_case(field.name, "connection")) {
      while (!field.value.empty()) {
        if (option_count_ == options_.size()) return "Connection has too many options";
        options_[option_count_++] = next_element(field.value);
      }
    }
    return {};
  }

  Head& head_;
  Http1Traits& traits_;
  std::array<std::string_view, kMaxConnectionOptions> options_;
  std::size_t option_count_ = 0;
};

std::string_view split_target(Head& head) {
  std::string_view target = head.path;
  head.path = {};
  if (target.find('#') != std::string_view::npos) return "the request's target has a fragment";
  if (equal_ignoring_case(head.method, "CONNECT")) return {};
  if (!target.starts_with('/') && !(target == "*" && head.method == "OPTIONS")) {
    const std::size_t colon = target.find("://");
    if (colon == std::string_view::npos || colon == 0)
      return "the request's target is neither a path nor a URL";
    head.scheme = target.substr(0, colon);
    target.remove_prefix(colon + 3);
    head.authority = target.substr(0, target.find_first_of("/?"));
    if (head.authority.empty()) return "the request's target has no host";
    target.remove_prefix(head.authority.size());
  }
  head.path = target.substr(0, target.find('?'));
  head.query = target.substr(head.path.size());
  if (head.path.empty()) head.path = "/";
  return {};
}

Http1Traits traits_of(const Http1Syntax& syntax, Head& head) {
  Http1Traits traits{.problem = syntax.problem, .is_http11 = syntax.is_http11};
  if (traits.problem.empty()) traits.problem = ConnectionFields(head, traits).extract();
  return traits;
}

}  // namespace

Http1Traits read_request_head(std::string_view text, Head& head) {
  Http1Traits traits = traits_of(split_request(text, head), head);
  if (traits.problem.empty()) traits.problem = split_target(head);
  if (traits.problem.empty() && traits.is_http11 && !head.host) traits.problem = "Host is missing";
  head.has_body = traits.chunked || head.length.value_or(0) > 0;
  return traits;
}

Http1Traits read_reply_head(std::string_view text, bool to_head_request, Head& head, bool may_switch) {
  const Http1Syntax syntax = split_reply(text, head);
  if (syntax.problem.empty() && head.status < 100) return {"the status is below 100"};
  if (head.switches_protocols() && !may_switch) return {"the origin switched protocols unasked"};
  Http1Traits traits = traits_of(syntax, head);
  if (head.switches_protocols()) {
    traits.chunked = false;
    head.length.reset();
    head.has_body = true;
  } else if (head.is_interim() || head.status == 204) {
    // If it claims a body all the same, whatever follows cannot be trusted to be the next reply.
    if (traits.chunked || head.length.value_or(0) > 0) traits.keep_alive = false;
    head.length.reset();
  } else {
    head.has_body = !to_head_request && head.status != 304 && head.length != 0U;
  }
  if (head.has_body && !traits.chunked && !head.length) traits.keep_alive = false;
  return traits;
}

}  // namespace postern::proxy
