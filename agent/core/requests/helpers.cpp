#include "agent/core/requests/helpers.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "agent/core/pods/node_setup.hpp"
#include "common/error.hpp"
#include "common/host/process.hpp"
#include "common/host/unix_socket.hpp"

namespace postern::core {
namespace {

Descriptor listen_on(const Endpoint& endpoint) {
  sockaddr_storage address{};
  const socklen_t size = endpoint.to_sockaddr(address);
  Descriptor socket(::socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // "::" stands for every address, also where the kernel has no IPv6, or keeps the two apart by default.
  if (!socket && errno == EAFNOSUPPORT && endpoint.address == Address::parse("::"))
    return listen_on(Endpoint::parse("0.0.0.0", endpoint.port).value());
  const int on = 1;
  const int off = 0;
  if (socket) ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  const bool listening = socket &&
                         ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                         ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0 &&
                         ::listen(socket.get(), SOMAXCONN) == 0;
  check(listening ? 0 : -1, "listen for probes and metrics at {}", endpoint.text());
  return socket;
}

}  // namespace

Helpers::~Helpers() {
  for (const auto& [path, socket] : listeners_) ::unlink(path.c_str());
}

Helper Helpers::start(ChildRequest request) {
  auto [managers, theirs] = socket_pair(SOCK_STREAM);
  request.descriptors[kManagerSocket] = theirs.get();
  Child child(std::move(request));
  const pid_t pid = child.pid();
  children_.emplace(pid, std::move(child));
  return {pid, std::move(managers)};
}

std::vector<fs::path> Helpers::sockets_of(Front front) const {
  if (front == Front::control) return {settings_.socket};
  if (front != Front::csi) return {};
  return kubernetes::csi_sockets(settings_.kubernetes.value().kubelet_directory);
}

std::optional<Endpoint> Helpers::port_of(Front front) const {
  if (front == Front::metrics) {
    if (!settings_.metrics) throw Error("the settings name no address for metrics");
    return settings_.metrics;
  }
  return front == Front::probes ? std::optional(settings_.kubernetes.value().probes) : std::nullopt;
}

Helper Helpers::start_front(Front front) {
  const bool is_for_kubernetes = front == Front::csi || front == Front::watch;
  ChildRequest request{own_program(is_for_kubernetes ? "postern-kubernetes" : "postern-front"),
                       std::string(name_of(front))};
  for (int number = kFirstListener; const fs::path& path : sockets_of(front)) {
    if (!listeners_.contains(path)) listeners_.emplace(path, listen_at(path));
    request.descriptors[number++] = listeners_.at(path).get();
  }
  // Only the front keeps these two.
  Descriptor port;
  Descriptor to_core;
  if (const std::optional<Endpoint> endpoint = port_of(front)) {
    port = listen_on(*endpoint);
    request.descriptors[kFirstListener] = port.get();
  }
  if (front == Front::control) {
    auto [ours, theirs] = socket_pair(SOCK_STREAM);
    serve_control_(std::move(ours));
    to_core = std::move(theirs);
    request.descriptors[kCoreSocket] = to_core.get();
  }
  return start(std::move(request));
}

Helper Helpers::start_minter(const Descriptor& job, const Descriptor& report) {
  const pid_t pid = spawn_child({.program = own_program("postern-minter"),
                                 .descriptors = {{STDIN_FILENO, job.get()}, {STDOUT_FILENO, report.get()}}});
  minters_.insert(pid);
  return {pid, open_process(pid)};
}

pid_t Helpers::own_minter(pid_t minter) const {
  if (!minters_.contains(minter)) throw Error("process {} is not one of this agent's minters", minter);
  return minter;
}

std::size_t Helpers::minter_memory(pid_t minter) const {
  std::istringstream pages(try_read_file(fmt::format("/proc/{}/statm", own_minter(minter))).value_or(""));
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::size_t shared = 0;
  pages >> mapped >> resident >> shared;
  return (resident - shared) * static_cast<std::size_t>(::getpagesize());
}

void Helpers::kill_minter(pid_t minter) const {
  ::kill(own_minter(minter), SIGKILL);
}

std::optional<int> Helpers::reap_minter(pid_t minter) {
  int status = 0;
  if (::waitpid(own_minter(minter), &status, WNOHANG) == 0) return std::nullopt;
  minters_.erase(minter);
  return status;
}

// It is known by its standard output, whose path has the lease's random name.
void Helpers::kill_earlier_minter(const std::string& lease) const {
  const std::string ending = fmt::format("/{}/report", lease);
  if (!lease.starts_with("postern-")) throw Error("{} is not the name of a lease", printable(lease));
  for (const std::string& name : list_directory("/proc")) {
    const auto pid = static_cast<pid_t>(std::strtol(name.c_str(), nullptr, 10));
    const Descriptor process = open_process(pid);
    std::error_code gone;
    const auto link = [&](const char* entry) {
      return fs::read_symlink(fs::path("/proc") / name / entry, gone);
    };
    if (process && link("fd/1").native().ends_with(ending) &&
        link("exe").filename().native().starts_with("postern-minter"))
      ::syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0);
  }
}

}  // namespace postern::core
