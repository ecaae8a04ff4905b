// What learn mode has found out about the TLS on each host's port.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "userspace-proxy/base/bounded_cache.hpp"
#include "userspace-proxy/base/destination.hpp"

namespace postern::proxy {

struct Lesson {
  std::string_view obstacle;  // why its connections are passed; empty while they are inspected
  // The process whose hanging up was taken for that obstacle. A request of its own shows that it was none.
  std::optional<std::uint32_t> doubter;
  bool probed = false;
  bool origin_announces_http = false;
};

// What is forgotten is found out again.
class Lessons {
 public:
  Lesson& of(const Destination& destination) {
    Lesson* known = ports_.find(port_key(destination));
    return known != nullptr ? *known : ports_.put(port_key(destination), {});
  }

  // Has this process sent a request to this port?
  bool has_requested(const Destination& destination) {
    return requesters_.find(process_key(destination)) != nullptr;
  }

  void note_request(const Destination& destination) {
    requesters_.put(process_key(destination), true);
    if (Lesson& lesson = of(destination); lesson.doubter == destination.pid) {
      lesson.obstacle = {};
      lesson.doubter.reset();
    }
  }

 private:
  static constexpr std::size_t kMaxEntries = 4096;

  static std::string port_key(const Destination& destination) {
    return destination.host + ':' + std::to_string(destination.dialled.port);
  }
  static std::string process_key(const Destination& destination) {
    return port_key(destination) + ' ' + std::to_string(destination.pid);
  }

  BoundedCache<Lesson> ports_{kMaxEntries};
  BoundedCache<bool> requesters_{kMaxEntries};
};

}  // namespace postern::proxy
