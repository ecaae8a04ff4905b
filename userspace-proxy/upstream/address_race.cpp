#include "userspace-proxy/upstream/address_race.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace postern::proxy {
namespace {

constexpr std::chrono::milliseconds kHeadStart{250};
// Streams have no idle timeout, so probes are what finds an origin that has vanished.
constexpr int kProbeAfterSeconds = 60;
constexpr int kProbeEverySeconds = 15;

}  // namespace

// A broken IPv6 route usually swallows packets, where a missing IPv4 route fails at once.
std::vector<Address> interleave(const std::vector<Address>& addresses) {
  std::array<std::vector<Address>, 2> families;
  for (const Address& address : addresses) families[address.is_v4() ? 0 : 1].push_back(address);
  std::vector<Address> result;
  for (std::size_t at = 0; result.size() < addresses.size(); ++at) {
    for (const auto& family : families) {
      if (at < family.size()) result.push_back(family[at]);
    }
  }
  return result;
}

AddressRace::AddressRace(EventLoop& loop, Allowance& allowance, Task& owner,
                         const std::vector<Address>& addresses, std::uint16_t port,
                         std::chrono::seconds timeout)
    : loop_(loop),
      allowance_(allowance),
      owner_(owner),
      addresses_(interleave(addresses)),
      port_(port),
      timeout_(timeout),
      timer_(loop) {}

void AddressRace::note_failure(const Address& address, int error) {
  next_is_due_ = true;
  // That this machine lacks a family says less than any failure in the other.
  if (error_ != 0 && (error == ENETUNREACH || error == EAFNOSUPPORT || error == EADDRNOTAVAIL)) return;
  address_ = address;
  error_ = error;
}

void AddressRace::start_next() {
  const Address& address = addresses_[next_++];
  sockaddr_storage storage{};
  const socklen_t length = Endpoint{address, port_}.to_sockaddr(storage);
  Descriptor descriptor(::socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!descriptor) return note_failure(address, errno);
  start_with_small_buffers(descriptor.get(), Peer::origin);
  if (::connect(descriptor.get(), reinterpret_cast<const sockaddr*>(&storage), length) != 0 &&
      errno != EINPROGRESS) {
    return note_failure(address, errno);
  }
  auto socket = Socket::adopt(loop_, allowance_, std::move(descriptor), Peer::origin);
  if (!socket) return note_failure(address, ENOMEM);
  socket->attach(owner_);
  socket->expect_congestion();
  attempts_.push_back({address, std::move(socket)});
  next_is_due_ = false;
}

bool AddressRace::find_winner() {
  for (Attempt& attempt : attempts_) {
    if (!attempt.socket->may_write()) continue;
    if (const int error = attempt.socket->take_error(); error != 0) {
      note_failure(attempt.address, error);
      attempt.socket.reset();
      continue;
    }
    address_ = attempt.address;
    winner_ = std::move(attempt.socket);
    winner_->set_option(IPPROTO_TCP, TCP_KEEPIDLE, kProbeAfterSeconds);
    winner_->set_option(IPPROTO_TCP, TCP_KEEPINTVL, kProbeEverySeconds);
    winner_->set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
    return true;
  }
  std::erase_if(attempts_, [](const Attempt& attempt) { return !attempt.socket; });
  return false;
}

Progress AddressRace::advance() {
  while (!find_winner()) {
    if (!next_is_due_ || next_ == addresses_.size())
      return attempts_.empty() ? Progress::failed : Progress::pending;
    start_next();
    timer_.start(next_ < addresses_.size() ? kHeadStart : timeout_, [this] {
      next_is_due_ = true;
      if (next_ == addresses_.size() && !attempts_.empty()) {
        note_failure(attempts_.back().address, ETIMEDOUT);
        attempts_.clear();
      }
      owner_.schedule();
    });
  }
  attempts_.clear();
  timer_.cancel();
  return Progress::done;
}

}  // namespace postern::proxy
