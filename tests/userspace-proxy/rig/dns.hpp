// DNS messages made and read by hand, and a resolver on loopback for the worker to ask.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/address.hpp"
#include "common/descriptor.hpp"

namespace postern::rig {

constexpr std::uint16_t kA = 1;
constexpr std::uint16_t kTxt = 16;
constexpr std::uint16_t kAaaa = 28;
constexpr std::uint16_t kHttps = 65;

enum class Rcode : std::uint8_t { no_error, format_error, server_failure, no_such_name, not_implemented };

struct DnsReply {
  Rcode code = Rcode::no_error;
  int answers = 0;
  std::optional<Address> address;
};

std::string two_bytes(std::size_t number);
std::string dns_query(std::string_view name, std::uint16_t type = kA);
// Throws Error unless it is a reply to dns_query().
DnsReply read_dns_reply(std::string_view reply);

class OutsideResolver {
 public:
  OutsideResolver();
  ~OutsideResolver();

  Endpoint endpoint() const;
  // Other names do not exist.
  void set(const std::string& name, std::vector<std::string> addresses, std::uint16_t ttl);
  // The names of the A queries so far.
  std::vector<std::string> asked() const;
  enum class Flaw : std::uint8_t { silent, malformed, failing };
  // From now on, for every query of this type.
  void spoil(std::uint16_t type, Flaw flaw);
  // Queries of any type, counted once their replies have left.
  int handled() const { return handled_; }

 private:
  struct Records {
    std::vector<std::string> addresses;
    std::uint16_t ttl;
  };

  std::string answer(std::string_view query);

  Descriptor socket_;
  mutable std::mutex mutex_;
  std::map<std::string, Records> records_;
  std::vector<std::string> asked_;
  std::map<std::uint16_t, Flaw> flaws_;
  std::atomic<int> handled_ = 0;
  std::thread thread_;
};

}  // namespace postern::rig
