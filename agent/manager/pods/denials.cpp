#include "agent/manager/pods/denials.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace postern::kubernetes {
namespace {

using namespace std::chrono_literals;

constexpr auto kInterval = 30s;
constexpr int kBurst = 10;
constexpr auto kRepeatAfter = 5min;
constexpr std::size_t kMaxSearched = 32;

std::string describe(const FlowEvent& event) {
  std::string what(event.host.substr(0, 253));
  if (what.empty() && event.address)
    what = event.port != 0 ? Endpoint{*event.address, event.port}.text() : event.address->text();
  if (what.empty()) what = "a socket call";
  if (!event.method.empty())
    what = fmt::format("{} {}{}", event.method.substr(0, 32), what, event.path.substr(0, 200));
  if (event.layer == Layer::dns) what = "the lookup of " + what;
  if (event.action == Action::accept) what = "an inbound connection, " + what;
  return fmt::format("denied {} ({}): {}", printable(what), reason_name(event.reason),
                     reason_hint(event.reason));
}

}  // namespace

// A pod's resolver tries x.test as x.test.NAMESPACE.svc.DOMAIN and with each other search domain, before it
// tries x.test. Those denials are routine, and only the last one tells the operator anything.
bool Denials::is_search_attempt(std::string_view host, std::string_view space) {
  const std::size_t suffix = host.rfind(fmt::format(".{}.svc.", space));
  const std::string_view stem = host.substr(0, suffix);
  if (suffix == std::string_view::npos) {
    return std::ranges::any_of(searched_,
                               [&](const std::string& name) { return host.starts_with(name + '.'); });
  }
  if (std::ranges::count(searched_, stem) == 0) searched_.emplace_back(stem);
  if (searched_.size() > kMaxSearched) searched_.pop_front();
  // One label there is a Service's name.
  return stem.find('.') != std::string_view::npos;
}

std::optional<std::string> Denials::consider(const FlowEvent& event, std::string_view space,
                                             Clock::time_point now) {
  if (event.verdict != Verdict::deny || event.reason == Reason::denied_quietly ||
      (event.layer == Layer::dns && is_search_attempt(event.host, space)))
    return std::nullopt;
  std::erase_if(raised_, [&](const auto& entry) { return now - entry.second > kRepeatAfter; });
  spent_until_ = std::max(spent_until_, now);
  std::string message = describe(event);
  if (spent_until_ - now > (kBurst - 1) * kInterval || !raised_.emplace(message, now).second) {
    ++left_out_;
    return std::nullopt;
  }
  spent_until_ += kInterval;
  if (left_out_ > 0)
    message += fmt::format(" [{} more since the last Event: see the audit log]", std::exchange(left_out_, 0));
  return message;
}

}  // namespace postern::kubernetes
