// Connects to the first of several addresses that answers, as Happy Eyeballs does (RFC 8305).
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "common/address.hpp"
#include "userspace-proxy/io/link.hpp"

namespace postern::proxy {

// The two families by turns, IPv4 first, each in the order given.
std::vector<Address> interleave(const std::vector<Address>& addresses);

class AddressRace {
 public:
  // There must be an address. `timeout` runs from the start of the last attempt.
  AddressRace(EventLoop& loop, Allowance& allowance, Task& owner, const std::vector<Address>& addresses,
              std::uint16_t port, std::chrono::seconds timeout);

  // While it is pending, the owner will be run again.
  Progress advance();

  // The winner, or else the last to fail.
  const Address& address() const { return address_; }
  std::unique_ptr<Socket> take_socket() { return std::move(winner_); }
  int error() const { return error_; }

 private:
  struct Attempt {
    Address address;
    std::unique_ptr<Socket> socket;
  };

  void start_next();
  void note_failure(const Address& address, int error);
  bool find_winner();

  EventLoop& loop_;
  Allowance& allowance_;
  Task& owner_;
  std::vector<Address> addresses_;
  std::uint16_t port_;
  std::chrono::seconds timeout_;
  std::size_t next_ = 0;
  std::vector<Attempt> attempts_;
  std::unique_ptr<Socket> winner_;
  Timer timer_;
  Address address_;
  int error_ = 0;
  bool next_is_due_ = true;
};

}  // namespace postern::proxy
