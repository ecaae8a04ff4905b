#include "userspace-proxy/io/acceptor.hpp"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>

namespace postern::proxy {
namespace {

constexpr int kAcceptsPerTurn = 16;
constexpr std::chrono::milliseconds kPause{50};

}  // namespace

Acceptor::Acceptor(EventLoop& loop, Descriptor listener, Handler handler)
    : listener_(std::move(listener)),
      watch_(loop, listener_.get()),
      pause_(loop),
      handler_(std::move(handler)) {
  keep_spare();
  watch_.when_readable([this] { accept_some(); });
}

void Acceptor::keep_spare() {
  if (!spare_) spare_.reset(::eventfd(0, EFD_CLOEXEC));
}

void Acceptor::accept_some() {
  const auto accept = [this] {
    return ::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  };
  for (int turn = 0; turn < kAcceptsPerTurn; ++turn) {
    int connection = accept();
    const bool last = connection < 0 && (errno == EMFILE || errno == ENFILE) && spare_;
    if (last) {
      spare_.reset();
      connection = accept();
    }
    const int error = connection < 0 ? errno : 0;
    if (error == 0) handler_(Descriptor(connection), last);
    keep_spare();
    if (error == EAGAIN) break;
    if (error != 0 && error != ECONNABORTED && error != EINTR) {
      return pause_.start(kPause, [this] { accept_some(); });
    }
  }
  watch_.when_readable([this] { accept_some(); });
}

}  // namespace postern::proxy
