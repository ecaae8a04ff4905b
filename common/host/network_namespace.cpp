#include "common/host/network_namespace.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <net/if.h>
#include <net/route.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

#include "common/error.hpp"

namespace postern {
namespace {

// RFC 7600 sets it aside for a host that needs an IPv4 address and has none.
constexpr in_addr_t kDummyAddress = 0xc0000008;

void set_address(sockaddr& field, in_addr_t address) {
  const sockaddr_in v4{.sin_family = AF_INET, .sin_addr = {htonl(address)}};
  std::memcpy(&field, &v4, sizeof v4);
}

// glibc's AI_ADDRCONFIG finds nothing unless there is an address besides 127.0.0.1. The default route
// ends in loopback: it is there so that a denied datagram reaches the floor, and gets EPERM and a record.
void set_up_loopback(int socket) {
  ifreq device{.ifr_ifrn = {"lo"}};
  ifreq alias{.ifr_ifrn = {"lo:1"}};
  set_address(alias.ifr_addr, kDummyAddress);
  check(::ioctl(socket, SIOCSIFADDR, &alias), "give loopback an address");
  set_address(alias.ifr_netmask, INADDR_BROADCAST);
  check(::ioctl(socket, SIOCSIFNETMASK, &alias), "give loopback a netmask");

  rtentry route{.rt_flags = RTF_UP, .rt_dev = device.ifr_name};
  set_address(route.rt_dst, INADDR_ANY);
  set_address(route.rt_genmask, INADDR_ANY);
  check(::ioctl(socket, SIOCADDRT, &route), "add a route to loopback");
}

}  // namespace

NamespaceVisit::NamespaceVisit(const Descriptor& network_namespace) : home_(own_network_namespace()) {
  check(::setns(network_namespace.get(), CLONE_NEWNET), "enter a network namespace");
}

NamespaceVisit::~NamespaceVisit() {
  // Going on would make every later socket in the wrong namespace.
  if (::setns(home_.get(), CLONE_NEWNET) != 0) std::abort();
}

Descriptor make_bare_network_namespace() {
  const NamespaceVisit return_afterwards(own_network_namespace());
  check(::unshare(CLONE_NEWNET), "make a network namespace");
  const Descriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq device{.ifr_ifrn = {"lo"}};
  device.ifr_flags = IFF_UP;
  check(::ioctl(socket.get(), SIOCSIFFLAGS, &device), "bring up loopback");
  return own_network_namespace();
}

Descriptor make_network_namespace() {
  Descriptor made = make_bare_network_namespace();
  const NamespaceVisit visit(made);
  set_up_loopback(Descriptor(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)).get());
  return made;
}

bool is_network_namespace(const Descriptor& file) {
  return ::ioctl(file.get(), NS_GET_NSTYPE) == CLONE_NEWNET;
}

Descriptor open_network_namespace(const fs::path& path) {
  Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK);
  if (!is_network_namespace(file)) {
    throw Error("{} is not a network namespace: name /proc/PID/ns/net or a file in /run/netns",
                path.native());
  }
  return file;
}

Descriptor own_network_namespace() {
  return open_network_namespace("/proc/thread-self/ns/net");
}

std::uint64_t owner_of(const Descriptor& network_namespace) {
  const Descriptor owner(::ioctl(network_namespace.get(), NS_GET_USERNS));
  return owner ? namespace_number(path_of(owner.get())) : 0;
}

std::uint64_t namespace_number(const fs::path& path) {
  struct stat info{};
  return ::stat(path.c_str(), &info) == 0 ? info.st_ino : 0;
}

}  // namespace postern
