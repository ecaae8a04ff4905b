// Decides what becomes of each connection that the worker accepts.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "bpf/flow_origin.h"
#include "common/descriptor.hpp"
#include "userspace-proxy/base/destination.hpp"

namespace postern::proxy {

class NameTable;
class Responder;
class Socket;
struct Services;

// Says whose connection an accepted socket is, or nothing if it was not steered from a sandbox.
using OriginLookup = std::function<std::optional<postern_origin>(int socket)>;

std::optional<postern_origin> origin_from_kernel(int socket);

// Serves an allowed connection by the destination's protocol.
void start_flow(Services& services, Destination destination, std::unique_ptr<Socket> socket);

class Admission {
 public:
  Admission(Services& services, const NameTable& names, Responder& responder, std::uint64_t sandbox,
            OriginLookup lookup);

  // `last_descriptor` says that the worker has run out of them.
  void admit(Descriptor connection, bool last_descriptor);

 private:
  Fault judge(Destination& destination, bool last_descriptor) const;
  void record(const Destination& destination, const Fault& fault);

  Services& services_;
  const NameTable& names_;
  Responder& responder_;
  std::uint64_t sandbox_;
  OriginLookup lookup_;
};

}  // namespace postern::proxy
