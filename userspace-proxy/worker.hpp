// One sandbox's worker: serves its listeners as the agent has configured it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/descriptor.hpp"
#include "common/tls/public_roots.hpp"
#include "userspace-proxy/flows/admission.hpp"
#include "userspace-proxy/io/event_loop.hpp"

namespace postern {
class StateWriter;
}

namespace postern::proxy {

struct Listeners {
  Descriptor control;
  std::vector<Descriptor> tcp;
  std::vector<Descriptor> udp;
};

// Stops the loop once it has drained. SIGPIPE must be ignored, since splice() cannot be told to hold it back.
class Worker {
 public:
  Worker(EventLoop& loop, std::uint64_t sandbox, Listeners listeners, StateWriter& state,
         const PublicRoots& roots, OriginLookup lookup);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace postern::proxy
