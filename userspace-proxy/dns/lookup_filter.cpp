#include "userspace-proxy/dns/lookup_filter.hpp"

#include <algorithm>

namespace postern::proxy {
namespace {

constexpr std::chrono::seconds kWindow{2};
constexpr std::size_t kMaxRecent = 32;
constexpr std::size_t kMaxDomains = 16;
constexpr std::uint16_t kTypeA = 1;
constexpr std::uint16_t kTypeAaaa = 28;

unsigned bit_of(std::uint16_t type) {
  if (type == kTypeA) return 1;
  return type == kTypeAaaa ? 2 : 4;
}

// What follows `stem` and a dot in `name`; empty if it does not begin so.
std::string_view after(std::string_view name, std::string_view stem) {
  if (name.size() <= stem.size() || name[stem.size()] != '.' || !name.starts_with(stem)) return {};
  return name.substr(stem.size() + 1);
}

}  // namespace

bool LookupFilter::is_domain(std::string_view domain) const {
  return std::ranges::find(domains_, domain) != domains_.end();
}

void LookupFilter::learn(std::string_view domain) {
  if (domain.empty() || is_domain(domain)) return;
  if (domains_.size() == kMaxDomains) domains_.pop_front();
  domains_.emplace_back(domain);
}

bool LookupFilter::was_seen(std::string_view stem) const {
  return std::ranges::any_of(recent_, [&](const Lookup& lookup) {
    return lookup.name == stem || is_domain(after(lookup.name, stem));
  });
}

bool LookupFilter::is_search_form(std::string_view name, const Matcher& matcher) {
  std::string_view new_domain;
  for (auto dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
    const std::string_view stem = name.substr(0, dot);
    const std::string_view domain = name.substr(dot + 1);
    const bool known_stem = was_seen(stem) || matcher.judge_name(stem).allowed();
    if (is_domain(domain)) {
      if (known_stem) return true;
      break;
    }
    if (known_stem && new_domain.empty()) new_domain = domain;
  }
  learn(new_domain);
  return false;
}

bool LookupFilter::is_news(std::string_view name, std::uint16_t type, Reason reason, const Matcher& matcher,
                           Clock::time_point now) {
  while (!recent_.empty() && now - recent_.front().time > kWindow) recent_.pop_front();

  const auto same = std::ranges::find(recent_, name, &Lookup::name);
  if (same != recent_.end()) {
    if (same->reason == reason && (same->types & bit_of(type)) == 0) {
      same->types |= bit_of(type);
      return false;
    }
    recent_.erase(same);
  }
  if (reason == Reason::host_not_allowed && is_search_form(name, matcher)) return false;

  // With many dots required, a resolver tries the bare name last.
  for (const Lookup& lookup : recent_) {
    if (lookup.reason == Reason::host_not_allowed) learn(after(lookup.name, name));
  }
  if (recent_.size() == kMaxRecent) recent_.pop_front();
  recent_.push_back({std::string(name), reason, bit_of(type), now});
  return true;
}

}  // namespace postern::proxy
