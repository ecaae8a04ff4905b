// Requests to a provider: over verified TLS, under the address guard, within one deadline, never redirected.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/error.hpp"
#include "common/minting/job.hpp"
#include "userspace-proxy/tls/public_roots.hpp"

namespace postern::minter {

struct Request {
  std::string method;
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::string body;
  std::size_t max_reply_mib = 1;
};

struct Response {
  long status = 0;
  std::string body;
  std::uint32_t retry_after = 0;    // seconds
  std::optional<std::time_t> date;  // by the provider's clock
};

// The request was sent, and no whole reply came.
class Unanswered : public Error {
 public:
  using Error::Error;
};

class Https {
 public:
  Https(ProviderNetwork network, std::vector<Cidr> allowed, proxy::PublicRoots roots,
        std::chrono::seconds timeout);

  // Throws Error, or Unanswered.
  Response perform(const Request& request);
  std::chrono::milliseconds time_left() const;

 private:
  // The host that is dialled, and those of its addresses that may be.
  struct Way {
    std::string host;
    std::string port;
    std::vector<Address> addresses;
    bool by_proxy = false;
  };

  Way way_to(const std::string& host, const std::string& port) const;
  Way way_to_proxy() const;

  ProviderNetwork network_;
  std::vector<Cidr> allowed_;
  proxy::PublicRoots roots_;
  std::chrono::steady_clock::time_point deadline_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// For a form, or a part of a URL.
std::string url_encode(std::string_view text);

}  // namespace postern::minter
