#include "agent/core/requests/life.hpp"

#include <sys/socket.h>
#include <sys/un.h>

namespace postern::core {

// As sd_notify(3) has it.
void Life::report_ready() const {
  const char* name = std::getenv("NOTIFY_SOCKET");
  if (name == nullptr) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = std::string_view(name).copy(address.sun_path, sizeof address.sun_path);
  if (name[0] == '@') address.sun_path[0] = '\0';
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  constexpr std::string_view kReady = "READY=1";
  ::sendto(socket.get(), kReady.data(), kReady.size(), 0, reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length));
}

Async<> Life::await_end() {
  co_await changed_.wait([this] { return is_ending_; });
}

void Life::end() {
  is_ending_ = true;
  changed_.notify();
}

}  // namespace postern::core
