#include "common/host/unix_socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>

#include "common/error.hpp"

namespace postern {
namespace {

// sun_path holds 107 bytes, so the folder is named by a descriptor.
int call_at(const fs::path& path, int socket, int (*call)(int, const sockaddr*, socklen_t)) {
  const Descriptor folder(::open(fs::absolute(path).parent_path().c_str(), O_PATH | O_CLOEXEC));
  if (!folder || socket < 0) return -1;
  const std::string name = path_of(folder.get()) / path.filename();
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.copy(address.sun_path, sizeof address.sun_path) == sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return -1;
  }
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

}  // namespace

Descriptor listen_at(const fs::path& path) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (std::error_code ignored; fs::is_socket(path, ignored)) ::unlink(path.c_str());
  // bind() takes the file's mode from the socket's, so no one else can connect even for an instant.
  check(socket ? ::fchmod(socket.get(), 0600) : -1, "make a socket for {}", path.native());
  check(call_at(path, socket.get(), ::bind), "listen at {}", path.native());
  check(::listen(socket.get(), SOMAXCONN), "listen at {}", path.native());
  return socket;
}

Descriptor connect_to(const fs::path& path, int flags) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  return call_at(path, socket.get(), ::connect) == 0 ? std::move(socket) : Descriptor();
}

std::pair<Descriptor, Descriptor> socket_pair(int type) {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "make a pair of sockets");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace postern
