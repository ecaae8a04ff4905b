// The HTTPS server that stands in for the internet in `postern demo`.
#pragma once

#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "agent/manager/credentials/authority.hpp"

namespace postern {

// It listens on port 443 of every address, so it belongs in a network namespace made for it.
class DemoOrigin {
 public:
  explicit DemoOrigin(const Authority& identity);
  DemoOrigin(const DemoOrigin&) = delete;
  DemoOrigin& operator=(const DemoOrigin&) = delete;
  ~DemoOrigin();

  // The head of each request since the last call.
  std::vector<std::string> take_requests();

 private:
  Descriptor listener_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

}  // namespace postern
