// Tells which queries begin a lookup, so that one call to getaddrinfo() does not fill the record.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "common/policy/requests/matcher.hpp"

namespace postern::proxy {

// Left out are the other record types of a name just asked for, and a name with a search domain behind it
// when the name itself is allowed or was just seen. A search domain is learned only from a query that was
// recorded.
class LookupFilter {
 public:
  using Clock = std::chrono::steady_clock;

  bool is_news(std::string_view name, std::uint16_t type, Reason reason, const Matcher& matcher,
               Clock::time_point now);

 private:
  struct Lookup {
    std::string name;
    Reason reason;
    unsigned types;
    Clock::time_point time;
  };

  bool is_search_form(std::string_view name, const Matcher& matcher);
  bool was_seen(std::string_view stem) const;
  bool is_domain(std::string_view domain) const;
  void learn(std::string_view domain);

  std::deque<Lookup> recent_;
  std::deque<std::string> domains_;
};

}  // namespace postern::proxy
