#include "tests/userspace-proxy/rig/dns.hpp"

#include <algorithm>
#include <array>

#include "common/error.hpp"
#include "tests/userspace-proxy/rig/wire.hpp"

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
      if (!reply.empty()) ::sendto(socket_.get(), reply.data(), reply.size(), 0, sender, length);
      ++handled_;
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

void OutsideResolver::spoil(std::uint16_t type, Flaw flaw) {
  const std::scoped_lock lock(mutex_);
  flaws_[type] = flaw;
}

std::string OutsideResolver::answer(std::string_view query) {
  const std::scoped_lock lock(mutex_);
  std::size_t at = kHeaderBytes;
  const std::string name = name_at(query, at);
  const std::size_t type = number_at(query, at);
  if (type == kA) asked_.push_back(name);
  const auto reply = [&](Rcode code, std::size_t answers) {
    return std::string(query.substr(0, 2)) + two_bytes(0x8180U + static_cast<unsigned>(code)) + two_bytes(1) +
           two_bytes(answers) + std::string(4, '\0') +
           std::string(query.substr(kHeaderBytes, at + 4 - kHeaderBytes));
  };
  if (const auto flaw = flaws_.find(type); flaw != flaws_.end()) {
    if (flaw->second == Flaw::silent) return "";
    return flaw->second == Flaw::failing ? reply(Rcode::server_failure, 0) : reply(Rcode::no_error, 1);
  }
  const auto found = records_.find(name);
  if (found == records_.end()) return reply(Rcode::no_such_name, 0);

  std::string answers;
  std::size_t count = 0;
  for (const std::string& text : found->second.addresses) {
    const Address address = Address::parse(text).value();
    if (type != (address.is_v4() ? kA : kAaaa)) continue;
    const std::size_t size = address.is_v4() ? 4 : 16;
    answers += two_bytes(0xc00c) + two_bytes(type) + two_bytes(1) + two_bytes(0) +
               two_bytes(found->second.ttl) + two_bytes(size);
    answers.append(address.bytes.end() - size, address.bytes.end());
    ++count;
  }
  return reply(Rcode::no_error, count) + answers;
}

}  // namespace postern::rig
