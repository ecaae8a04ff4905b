#include "userspace-proxy/llm/usage_chunk.hpp"

#include <utility>

#include "userspace-proxy/json/syntax.hpp"
#include "userspace-proxy/json/view.hpp"

namespace postern::proxy::llm {
namespace {

bool is_usage_chunk(std::string_view event) {
  constexpr std::string_view kField = "data:";
  if (!event.starts_with(kField) || event.find("_tokens\"") == std::string_view::npos) return false;
  event.remove_prefix(kField.size());
  if (find_json_flaw(event)) return false;
  bool has_usage = false;
  bool has_no_choice = false;
  for (Children each(Json::root_of(event)); each.next();) {
    if (each.key() == "usage") has_usage = each.value().is_object();
    if (each.key() == "choices") has_no_choice = each.value().is_hollow();
  }
  return has_usage && has_no_choice;
}

}  // namespace

std::string UsageChunkFilter::feed(std::string_view bytes) {
  std::string cleared;
  for (const char c : bytes) {
    const bool completes_break = std::exchange(after_return_, c == '\r') && c == '\n';
    if (completes_break && event_.empty() && !passing_) {
      if (!dropped_) cleared += c;
      continue;
    }
    (passing_ ? cleared : event_) += c;
    const bool is_break = c == '\r' || c == '\n';
    const bool ends_event = std::exchange(line_is_empty_, is_break) && is_break && !completes_break;
    if (!ends_event && event_.size() < kMaxHeldBytes) continue;
    dropped_ = ends_event && is_usage_chunk(event_);
    if (!dropped_) cleared += event_;
    event_.clear();
    passing_ = !ends_event;
  }
  return cleared;
}

}  // namespace postern::proxy::llm
