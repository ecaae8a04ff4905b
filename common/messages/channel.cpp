#include "common/messages/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <new>

namespace postern {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxDescriptors = 16;

struct Header {
  std::uint16_t version = kMessageVersion;
  std::uint16_t type = 0;
  std::uint32_t length = 0;
};

struct Ancillary {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> bytes{};
};

void await(int fd, short events, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  if (left <= 0) throw Error("the peer did not answer in time");
  pollfd wanted{.fd = fd, .events = events};
  const int timeout = static_cast<int>(std::min<long>(left, std::numeric_limits<int>::max()));
  if (::poll(&wanted, 1, timeout) < 0 && errno != EINTR) check(-1, "wait for the peer");
}

ssize_t send_with_descriptors(int fd, std::string_view bytes, std::span<const int> descriptors) {
  if (descriptors.size() > kMaxDescriptors) throw Error("a message has too many descriptors to send");
  std::string copy(bytes);
  iovec vector{copy.data(), copy.size()};
  Ancillary ancillary;
  const msghdr message{.msg_iov = &vector,
                       .msg_iovlen = 1,
                       .msg_control = ancillary.bytes.data(),
                       .msg_controllen = CMSG_SPACE(descriptors.size_bytes())};
  const cmsghdr rights{
      .cmsg_len = CMSG_LEN(descriptors.size_bytes()), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(ancillary.bytes.data(), &rights, sizeof rights);
  std::memcpy(&ancillary.bytes[CMSG_LEN(0)], descriptors.data(), descriptors.size_bytes());
  return ::sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// A worker may not call sendmsg(), so that it can pass no descriptor.
std::size_t send_some(int fd, std::string_view bytes, std::span<const int> descriptors = {}) {
  const ssize_t sent = descriptors.empty()
                           ? ::send(fd, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL)
                           : send_with_descriptors(fd, bytes, descriptors);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  return static_cast<std::size_t>(check(sent, "send a message"));
}

void send_all(int fd, std::string_view bytes, std::span<const int> descriptors, Clock::time_point deadline) {
  while (!bytes.empty()) {
    const std::size_t sent = send_some(fd, bytes, descriptors);
    if (sent == 0) {
      await(fd, POLLOUT, deadline);
    } else {
      bytes.remove_prefix(sent);
      descriptors = {};
    }
  }
}

void adopt_descriptors(msghdr& message, std::vector<Descriptor>& owned) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr; part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
      owned.emplace_back(fd);
    }
  }
}

}  // namespace

void Channel::Wipe::operator()(char* bytes) const {
  ::explicit_bzero(bytes, size);
  ::operator delete(bytes);
}

Channel::Channel(Descriptor socket, Bounds incoming) : socket_(std::move(socket)), incoming_(incoming) {
  static_assert(sizeof(Header) == kHeaderBytes);
  incoming_.descriptors = std::min(incoming_.descriptors, kMaxDescriptors);
}

void Channel::send(MessageType type, std::string_view body, std::chrono::milliseconds timeout,
                   std::span<const int> descriptors) {
  const auto deadline = Clock::now() + timeout;
  send_all(fd(), Secret(header_for(type, body), body).reveal(), descriptors, deadline);
}

std::string Channel::header_for(MessageType type, std::string_view body) {
  if (body.size() > std::numeric_limits<std::uint32_t>::max()) throw Error("a message is too long to send");
  const Header header{.type = static_cast<std::uint16_t>(type),
                      .length = static_cast<std::uint32_t>(body.size())};
  std::string bytes(sizeof header, '\0');
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

std::size_t Channel::try_send(std::string_view bytes, std::span<const int> descriptors) const {
  return send_some(fd(), bytes, descriptors);
}

void Channel::enqueue(MessageType type, std::string_view body) {
  outbox_.append(header_for(type, body)).append(body);
}

bool Channel::flush() {
  if (!outbox_.empty()) outbox_.erase(0, send_some(fd(), outbox_));
  return outbox_.empty();
}

bool Channel::fill(std::span<char> target, std::size_t& filled) {
  while (filled < target.size()) {
    iovec vector{&target[filled], target.size() - filled};
    Ancillary ancillary;
    msghdr message{.msg_iov = &vector, .msg_iovlen = 1};
    // The kernel installs no more descriptors than there is room to report.
    if (const std::size_t room = incoming_.descriptors - partial_.descriptors.size(); room > 0) {
      message.msg_control = ancillary.bytes.data();
      message.msg_controllen = CMSG_LEN(room * sizeof(int));
    }
    const ssize_t received = ::recvmsg(fd(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (check(received, "receive a message") == 0) throw Error("the peer closed the connection");
    adopt_descriptors(message, partial_.descriptors);
    if ((message.msg_flags & MSG_CTRUNC) != 0) {
      throw Error("a message carries more descriptors than can be taken (at most {})", incoming_.descriptors);
    }
    filled += static_cast<std::size_t>(received);
  }
  return true;
}

void Channel::begin_body() {
  Header header;
  std::memcpy(static_cast<void*>(&header), header_.data(), sizeof header);
  if (header.version != kMessageVersion) {
    throw VersionMismatch("the peer speaks version {} of the messages, and this program version {}",
                          header.version, kMessageVersion);
  }
  if (header.type < static_cast<std::uint16_t>(MessageType::spawn) ||
      header.type > static_cast<std::uint16_t>(MessageType::request)) {
    throw Error("a message has the unknown type {}", header.type);
  }
  if (header.length > incoming_.body_bytes) {
    throw Error("a message has {} bytes, and the limit is {}", header.length, incoming_.body_bytes);
  }
  partial_.type = static_cast<MessageType>(header.type);
  body_ = {static_cast<char*>(::operator new(header.length)), Wipe{header.length}};
}

std::optional<Message> Channel::try_receive() {
  if (!fill(header_, header_filled_)) return std::nullopt;
  if (!body_) begin_body();
  const std::span body(body_.get(), body_.get_deleter().size);
  if (!fill(body, body_filled_)) return std::nullopt;
  partial_.body = Secret({body.data(), body.size()});
  body_.reset();
  header_filled_ = body_filled_ = 0;
  return std::exchange(partial_, {});
}

Message Channel::receive(std::chrono::milliseconds timeout) {
  const auto deadline = Clock::now() + timeout;
  for (;;) {
    if (auto message = try_receive()) return std::move(*message);
    await(fd(), POLLIN, deadline);
  }
}

}  // namespace postern
