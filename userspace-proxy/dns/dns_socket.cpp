#include "userspace-proxy/dns/dns_socket.hpp"

#include <sys/socket.h>

#include <array>

#include "userspace-proxy/dns/responder.hpp"

namespace postern::proxy {
namespace {

constexpr int kDatagramsPerTurn = 32;

}  // namespace

DnsSocket::DnsSocket(EventLoop& loop, Descriptor socket, Responder& responder)
    : socket_(std::move(socket)), watch_(loop, socket_.get()), responder_(responder) {
  watch_.when_readable([this] { answer_some(); });
}

void DnsSocket::answer_some() {
  std::array<char, kMaxQueryLength + 1> query;
  for (int turn = 0; turn < kDatagramsPerTurn; ++turn) {
    sockaddr_storage storage{};
    auto* sender = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof storage;
    const ssize_t size = ::recvfrom(socket_.get(), query.data(), query.size(), MSG_DONTWAIT, sender, &length);
    if (size < 0) break;
    const std::string reply = responder_.answer({query.data(), static_cast<std::size_t>(size)});
    // A reply that finds no room is lost like any datagram, and the client asks again.
    if (!reply.empty()) ::sendto(socket_.get(), reply.data(), reply.size(), MSG_DONTWAIT, sender, length);
  }
  watch_.when_readable([this] { answer_some(); });
}

}  // namespace postern::proxy
