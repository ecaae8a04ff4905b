#include "userspace-proxy/mask/range_window.hpp"

#include <algorithm>
#include <charconv>

#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy {
namespace {

constexpr std::uint16_t kPartialContent = 206;
constexpr std::uint16_t kNotSatisfiable = 416;
constexpr std::string_view kUnit = "bytes";

std::optional<std::uint64_t> number(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || text.starts_with('-')) return std::nullopt;
  return value;
}

bool asks_for_bytes(const Field& field) {
  return is_one_of(field.name, {"range", "x-ms-range"}) && starts_ignoring_case(field.value, kUnit);
}

// In these a range says what to write.
bool writes(const Head& request) {
  return is_one_of(request.method, {"PUT", "PATCH", "DELETE"});
}

}  // namespace

std::optional<Fault> RangeWindow::check_unsigned(const Head& request) {
  if (writes(request) || std::ranges::none_of(request.fields, asks_for_bytes)) return std::nullopt;
  const std::string_view authorization = value_of(request.fields, "authorization");
  const auto signs_range = [](std::string_view text) {
    constexpr std::string_view kList = "SignedHeaders=";
    const std::size_t start = text.find(kList);
    return start != std::string_view::npos &&
           contains_ignoring_case(text.substr(start, text.find_first_of(",&", start) - start), "range");
  };
  if (!starts_ignoring_case(authorization, "SharedKey") && !signs_range(authorization) &&
      !signs_range(request.query))
    return std::nullopt;
  return Fault{Reason::unsupported_request,
               "this host gets a credential, so postern must widen a Range, and the request's own signature "
               "covers it"};
}

std::optional<RangeWindow::Range> RangeWindow::parse(std::string_view text) {
  const std::size_t dash = text.find('-');
  if (dash == std::string_view::npos) return std::nullopt;
  const Range range{number(text.substr(0, dash)), number(text.substr(dash + 1))};
  const bool well_formed = (range.first || dash == 0) && (range.last || dash + 1 == text.size());
  if (!well_formed || (!range.first && !range.last)) return std::nullopt;
  if (range.first && range.last && *range.last < *range.first) return std::nullopt;
  return range;
}

RangeWindow::RangeWindow(Head& request, std::uint64_t margin) : margin_(margin) {
  if (writes(request)) return;
  const auto field = std::ranges::find_if(request.fields, asks_for_bytes);
  if (field == request.fields.end()) return;
  const std::string_view name = field->name;
  const std::string_view text = field->value.substr(kUnit.size());
  if (text.starts_with('=')) asked_ = parse(text.substr(1));
  std::erase_if(request.fields, asks_for_bytes);
  if (!asked_) return;
  const auto& [first, last] = *asked_;
  widened_ = "bytes=" + (first ? std::to_string(*first - std::min(*first, margin)) : "") + '-' +
             (last ? std::to_string(std::min<std::uint64_t>(*last + margin, INT64_MAX)) : "");
  request.fields.push_back({name, widened_});
}

std::optional<Fault> RangeWindow::narrow(Head& reply) {
  if (reply.status != kPartialContent) return std::nullopt;
  Fault unasked{Reason::unscannable_reply, "the origin sent another part than postern asked for"};
  if (starts_ignoring_case(value_of(reply.fields, "content-type"), "multipart/byteranges")) return unasked;
  std::string_view text = value_of(reply.fields, "content-range");
  // Some APIs page through lists in units of their own.
  if (!starts_ignoring_case(text, kUnit)) return asked_ ? std::optional(unasked) : std::nullopt;
  text.remove_prefix(std::min(kUnit.size() + 1, text.size()));
  const std::size_t slash = text.find('/');
  const auto sent = parse(text.substr(0, slash));
  if (slash == std::string_view::npos || !sent || !sent->first || !sent->last) return unasked;
  const std::uint64_t start = *sent->first;
  const std::uint64_t end = *sent->last + 1;
  const std::string total(text.substr(slash + 1));
  if (reply.length && *reply.length != end - start) return unasked;
  // An origin that knows no total, and stops early, has reached the end.
  const bool reaches_end = total == "*"
                               ? asked_ && (!asked_->first || !asked_->last || end <= *asked_->last + margin_)
                               : number(total) == end;
  if (!asked_) return start == 0 && reaches_end ? std::nullopt : std::optional(unasked);

  // Only bytes with a whole margin on both sides are known to be no part of a secret.
  const auto& [first, last] = *asked_;
  const std::uint64_t from = first ? *first : end - std::min(end, *last);
  std::uint64_t to = reaches_end ? end : end - std::min(end, margin_);
  if (first && last) to = std::min(to, *last + 1);
  if ((start > 0 && from < start + margin_) || (!reaches_end && (!first || from >= to))) return unasked;

  if (from < to) {
    narrowed_ = "bytes " + std::to_string(from) + '-' + std::to_string(to - 1) + '/' + total;
  } else {
    narrowed_ = "bytes */" + std::to_string(end);
    reply.status = kNotSatisfiable;
    reply.phrase = "Range Not Satisfiable";
  }
  to_skip_ = from - start;
  to_pass_ = to - std::min(from, to);
  if (reply.length) reply.length = to_pass_;
  drop_fields(reply.fields, {"content-range", "content-md5", "content-digest", "x-ms-content-crc64"});
  reply.fields.push_back({"Content-Range", narrowed_});
  return std::nullopt;
}

std::string_view RangeWindow::trim(std::string_view bytes) {
  const std::uint64_t skipped = std::min<std::uint64_t>(to_skip_, bytes.size());
  to_skip_ -= skipped;
  bytes = bytes.substr(skipped, to_pass_);
  to_pass_ -= bytes.size();
  return bytes;
}

}  // namespace postern::proxy
