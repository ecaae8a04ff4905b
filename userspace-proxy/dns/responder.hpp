// Answers DNS queries from the policy alone: nothing that a sandbox asks is passed on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/dns/lookup_filter.hpp"
#include "userspace-proxy/dns/name_table.hpp"
#include "userspace-proxy/settings/settings.hpp"

namespace postern::proxy {

constexpr std::size_t kMaxQueryLength = 4096;

class Responder {
 public:
  Responder(const LiveSettings& settings, NameTable& names, Recorder& recorder)
      : settings_(settings), names_(names), recorder_(recorder) {}

  // The reply, of at most 512 bytes; empty if none is due. The asking process is known only over TCP.
  std::string answer(std::string_view query, std::uint32_t pid = 0, std::string_view comm = {});

 private:
  struct Resolution {
    Reason reason;
    std::optional<Address> address;
  };

  Resolution resolve(std::string_view wire_name, std::uint16_t type, FlowEvent event);

  const LiveSettings& settings_;
  NameTable& names_;
  Recorder& recorder_;
  LookupFilter filter_;
};

}  // namespace postern::proxy
