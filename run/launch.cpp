#include "run/launch.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "common/json_codec.hpp"

namespace postern {
namespace {

struct Datagram {
  Notice::Kind kind{};
  int value = 0;
  std::array<char, 4096> text{};
};

}  // namespace

void json_fields(Launch& launch, auto& visit) {
  visit("view", launch.view), visit("staging", launch.staging),
      visit("acceptHostSockets", launch.accept_host_sockets);
  visit("uid", launch.uid), visit("gid", launch.gid), visit("groups", launch.groups);
  visit("directory", launch.directory), visit("command", launch.command),
      visit("environment", launch.environment);
  visit("homeFiles", launch.home_files), visit("privateFolders", launch.private_folders);
  visit("blockedSignals", launch.blocked_signals), visit("takesTerminal", launch.takes_terminal);
}

std::string encode_launch(const Launch& launch) {
  return encode_json(launch);
}

Launch decode_launch(std::string_view text) {
  return decode_json<Launch>(text);
}

void send_notice(int socket, const Notice& notice) {
  Datagram datagram{notice.kind, notice.value};
  notice.text.copy(datagram.text.data(), datagram.text.size());
  ::send(socket, &datagram, sizeof datagram, MSG_NOSIGNAL);
}

std::optional<Notice> receive_notice(int socket) {
  Datagram datagram;
  ssize_t size = 0;
  // A peer that ends with a notice unread causes one ECONNRESET, ahead of what it had sent.
  while ((size = ::recv(socket, &datagram, sizeof datagram, MSG_WAITALL)) < 0) {
    if (errno != EINTR && errno != ECONNRESET) break;
  }
  if (size != sizeof datagram) return std::nullopt;
  const auto& text = datagram.text;
  return Notice{datagram.kind, datagram.value, {text.data(), ::strnlen(text.data(), text.size())}};
}

}  // namespace postern
