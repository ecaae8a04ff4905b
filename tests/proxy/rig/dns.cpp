#include "tests/proxy/rig/dns.hpp"

#include <algorithm>
#include <array>

#include "common/error.hpp"
#include "tests/proxy/rig/wire.hpp"

namespace postern::rig {
namespace {

constexpr std::size_t kHeaderBytes = 12;
constexpr std::size_t kQueryId = 0x1234;

std::size_t number_at(std::string_view bytes, std::size_t at) {
  return static_cast<std::uint8_t>(bytes.at(at)) * 256U + static_cast<std::uint8_t>(bytes.at(at + 1));
}

// Moves `at` past the name.
std::string name_at(std::string_view bytes, std::size_t& at) {
  std::string name;
  while (const std::size_t length = static_cast<std::uint8_t>(bytes.at(at++))) {
    if (length >= 0xc0) {
      ++at;
      break;
    }
    name.append(name.empty() ? "" : ".").append(bytes.substr(at, length));
    at += length;
  }
  return name;
}

}  // namespace

std::string two_bytes(std::size_t number) {
  return {static_cast<char>(number >> 8U), static_cast<char>(number)};
}

std::string dns_query(std::string_view name, std::uint16_t type) {
  std::string query = two_bytes(kQueryId) + two_bytes(0x0100) + two_bytes(1) + std::string(6, '\0');
  while (!name.empty()) {
    const std::string_view label = name.substr(0, name.find('.'));
    query.append(1, static_cast<char>(label.size())).append(label);
    name.remove_prefix(std::min(name.size(), label.size() + 1));
  }
  return query + '\0' + two_bytes(type) + two_bytes(1);
}

DnsReply read_dns_reply(std::string_view reply) {
  if (number_at(reply, 0) != kQueryId || number_at(reply, 2) < 0x8000)
    throw Error("not a reply to the query");
  DnsReply read{static_cast<Rcode>(reply[3] & 15), static_cast<int>(number_at(reply, 6))};
  if (read.answers == 0) return read;
  std::size_t at = kHeaderBytes;
  name_at(reply, at);
  name_at(reply, at += 4);
  const std::string_view data = reply.substr(at + 10, number_at(reply, at + 8));
  read.address = Address::parse("0.0.0.0");
  std::ranges::copy(data, read.address->bytes.end() - data.size());
  return read;
}

OutsideResolver::OutsideResolver() : socket_(bind_loopback(SOCK_DGRAM)) {
  thread_ = std::thread([this] {
    std::array<char, 1500> query{};
    for (;;) {
      sockaddr_storage storage{};
      auto* sender = reinterpret_cast<sockaddr*>(&storage);
      socklen_t length = sizeof storage;
      const ssize_t size = ::recvfrom(socket_.get(), query.data(), query.size(), 0, sender, &length);
      if (size <= 0) return;
      const std::string reply = answer({query.data(), static_cast<std::size_t>(size)});
      ::sendto(socket_.get(), reply.data(), reply.size(), 0, sender, length);
    }
  });
}

OutsideResolver::~OutsideResolver() {
  ::shutdown(socket_.get(), SHUT_RDWR);
  thread_.join();
}

Endpoint OutsideResolver::endpoint() const {
  return endpoint_of(socket_.get());
}

void OutsideResolver::set(const std::string& name, std::vector<std::string> addresses, std::uint16_t ttl) {
  const std::scoped_lock lock(mutex_);
  records_[name] = {std::move(addresses), ttl};
}

std::vector<std::string> OutsideResolver::asked() const {
  const std::scoped_lock lock(mutex_);
  return asked_;
}

std::string OutsideResolver::answer(std::string_view query) {
  const std::scoped_lock lock(mutex_);
  std::size_t at = kHeaderBytes;
  const std::string name = name_at(query, at);
  const bool for_ipv4 = number_at(query, at) == kA;
  if (for_ipv4) asked_.push_back(name);
  const auto found = records_.find(name);
  const Records records = for_ipv4 && found != records_.end() ? found->second : Records{};

  std::string reply(query.substr(0, 2));
  reply += two_bytes(found == records_.end() ? 0x8183 : 0x8180) + two_bytes(1) +
           two_bytes(records.addresses.size());
  reply.append(4, '\0').append(query.substr(kHeaderBytes, at + 4 - kHeaderBytes));
  for (const std::string& text : records.addresses) {
    const Address address = Address::parse(text).value();
    reply += two_bytes(0xc00c) + two_bytes(kA) + two_bytes(1) + two_bytes(0) + two_bytes(records.ttl) +
             two_bytes(4);
    reply.append(address.bytes.begin() + 12, address.bytes.end());
  }
  return reply;
}

}  // namespace postern::rig
