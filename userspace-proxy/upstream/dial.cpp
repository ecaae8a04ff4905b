#include "userspace-proxy/upstream/dial.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "common/error.hpp"
#include "userspace-proxy/services.hpp"

namespace postern::proxy {
namespace {

constexpr std::chrono::seconds kPatienceWithMoreToTry{3};
// Streams have no idle timeout, so probes are what finds an origin that has vanished.
constexpr int kProbeAfterSeconds = 60;
constexpr int kProbeEverySeconds = 15;

}  // namespace

Dial::Dial(Services& services, Task& owner, const Destination& destination, const EgressRule& rule)
    : services_(services),
      owner_(owner),
      rule_(rule),
      port_(destination.dialled.port),
      patience_(services.agenda.loop()) {
  if (destination.host.empty()) {
    candidates_.push_back(destination.dialled.address);
  } else {
    resolution_ = services.resolver->resolve(destination.host, owner);
  }
}

void Dial::guard(const Resolution& resolution) {
  fault_ = {Reason::resolve_failed, resolution.failure};
  for (const Address& address : resolution.addresses) {
    const Decision decision = services_.settings->matcher.judge_resolved(rule_, Cidr::of(address), port_);
    if (decision.allowed()) {
      candidates_.push_back(address);
    } else if (!fault_.address) {
      fault_ = {.reason = decision.reason, .rule = decision.rule_name, .address = address};
    }
  }
}

void Dial::give_up(int error) {
  const bool no_descriptor = error == EMFILE || error == ENFILE;
  fault_ = {.reason = no_descriptor ? Reason::connection_limit : Reason::connect_failed,
            .detail = describe_errno(error),
            .address = address()};
  socket_.reset();
  patience_.cancel();
}

void Dial::start_next() {
  sockaddr_storage storage{};
  const socklen_t length = Endpoint{candidates_[next_++], port_}.to_sockaddr(storage);
  Descriptor descriptor(::socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!descriptor) return give_up(errno);
  if (::connect(descriptor.get(), reinterpret_cast<const sockaddr*>(&storage), length) != 0 &&
      errno != EINPROGRESS) {
    return give_up(errno);
  }
  socket_ = Socket::adopt(services_.agenda.loop(), std::move(descriptor));
  if (!socket_) return give_up(ENOMEM);
  socket_->attach(owner_);
  socket_->expect_congestion();

  const std::chrono::seconds most = services_.settings->handshake_time();
  patience_.start(next_ < candidates_.size() ? std::min(most, kPatienceWithMoreToTry) : most, [this] {
    give_up(ETIMEDOUT);
    owner_.schedule();
  });
}

Progress Dial::advance() {
  if (resolution_) {
    if (!resolution_->done) return Progress::pending;
    guard(*std::exchange(resolution_, nullptr));
  }
  while (socket_ || next_ < candidates_.size()) {
    if (!socket_) {
      start_next();
      continue;
    }
    if (!socket_->may_write()) return Progress::pending;
    int error = 0;
    socklen_t size = sizeof error;
    if (::getsockopt(socket_->fd(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
    if (error != 0) {
      give_up(error);
      continue;
    }
    patience_.cancel();
    socket_->set_option(IPPROTO_TCP, TCP_KEEPIDLE, kProbeAfterSeconds);
    socket_->set_option(IPPROTO_TCP, TCP_KEEPINTVL, kProbeEverySeconds);
    socket_->set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
    return Progress::done;
  }
  return Progress::failed;
}

}  // namespace postern::proxy
