// Requests to a provider: over verified TLS, under the address guard, within one deadline, never redirected.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "common/minting/job.hpp"
#include "common/providers/transport.hpp"
#include "common/tls/public_roots.hpp"

namespace postern::minter {

class Https final : public Transport {
 public:
  Https(const Source& source, PublicRoots roots);

  Response perform(const Request& request) override;
  bool pause() override;

 private:
  // The host that is dialled, and those of its addresses that may be.
  struct Way {
    std::string host;
    std::string port;
    std::vector<Address> addresses;
    bool by_proxy = false;
  };

  std::chrono::milliseconds time_left() const;
  Way way_to(const std::string& host, const std::string& port) const;
  Way way_to_proxy() const;

  ProviderNetwork network_;
  std::vector<Cidr> allowed_;
  PublicRoots roots_;
  std::chrono::steady_clock::time_point deadline_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace postern::minter
