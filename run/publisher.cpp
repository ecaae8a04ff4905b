#include "run/publisher.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <set>

#include "common/host/unix_socket.hpp"
#include "common/policy/connection_matcher.hpp"
#include "common/words.hpp"
#include "run/launch.hpp"

namespace postern {
namespace {

// Empty if the machine has no such address.
Descriptor listen_on_loopback(const Endpoint& endpoint) {
  sockaddr_storage address{};
  const socklen_t size = endpoint.to_sockaddr(address);
  Descriptor socket(::socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  if (socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
      ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0 &&
      ::listen(socket.get(), SOMAXCONN) == 0)
    return socket;
  if (!endpoint.address.is_v4() && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL)) return {};
  const std::string cause = describe_errno(errno);
  throw Error("--publish {}: cannot listen on {}: {}", endpoint.port, endpoint.text(), cause);
}

}  // namespace

std::vector<Descriptor> listen_for_publishing(const std::vector<std::string>& ports, const Policy& policy) {
  std::vector<Descriptor> listeners;
  for (const std::string& text : std::set(ports.begin(), ports.end())) {
    const std::int64_t port = parse_decimal(text).value_or(0);
    if (port < 1 || port > 65535 || port == 53)
      throw Error("--publish {}: give a TCP port, from 1 to 65535 and other than 53", quote(text));
    const ConnectionMatcher matcher(policy, {});
    for (const Endpoint& endpoint : loopback_endpoints(static_cast<std::uint16_t>(port))) {
      // The relay would be sent back to itself.
      if (const Decision decision =
              matcher.judge_address(Cidr::of(endpoint.address), endpoint.port, Transport::tcp);
          decision.allowed())
        throw Error("--publish {}: the rule {} leads that port the other way", port, decision.rule_name);
      if (Descriptor listener = listen_on_loopback(endpoint)) listeners.push_back(std::move(listener));
    }
  }
  return listeners;
}

Publisher::Publisher(EventLoop& loop, Sandbox& sandbox, const Cgroup& cgroup,
                     const Descriptor& network_namespace, std::vector<Descriptor> listeners)
    : sandbox_(sandbox) {
  if (listeners.empty()) return;
  auto [ours, theirs] = socket_pair(SOCK_SEQPACKET);
  ChildRequest request{.program = "/proc/self/exe",
                       .name = std::string(kRelayName),
                       .descriptors = {{kRelaySocket, theirs.get()},
                                       {kRelayNetwork, network_namespace.get()},
                                       {kRelayCgroup, cgroup.fd()}}};
  for (int number = kRelayFirstListener; const Descriptor& listener : listeners)
    request.descriptors[number++] = listener.get();
  relay_.emplace(std::move(request));
  theirs.reset();
  listeners.clear();
  socket_ = std::move(ours);
  if (const auto notice = receive_notice(socket_.get()); !notice || notice->kind != Notice::Kind::ready)
    throw Error("--publish: {}", notice ? notice->text : "the relay was killed");
  watch_.emplace(loop, socket_.get());
  watch();
}

Publisher::~Publisher() try {
  if (!socket_) return;
  watch_.reset();
  ::shutdown(socket_.get(), SHUT_WR);
  const auto deadline = std::chrono::steady_clock::now() + 3 * kRelayGrace;
  pollfd reports{socket_.get(), POLLIN};
  while (std::chrono::steady_clock::now() < deadline && (::poll(&reports, 1, 100) == 0 || record_report()))
    continue;
} catch (const std::exception& error) {
  spdlog::warn("{}", error.what());
  return;
}

void Publisher::watch() {
  watch_->when_readable([this] {
    if (record_report()) return watch();
    spdlog::warn("--publish: the relay has ended, and the ports are closed");
  });
}

bool Publisher::record_report() {
  RelayReport report;
  const ssize_t size = ::recv(socket_.get(), &report, sizeof report, MSG_DONTWAIT);
  if (size != sizeof report) return size < 0 && errno == EAGAIN;
  sandbox_.journal().record_kernel_event({.time = std::chrono::system_clock::now(),
                                          .layer = Layer::tcp,
                                          .verdict = Verdict::allow,
                                          .action = report.has_ended != 0 ? Action::traffic : Action::accept,
                                          .reason = Reason::allowed,
                                          .rule = "--publish",
                                          .address = report.caller,
                                          .port = report.port,
                                          .bytes_out = report.bytes_out,
                                          .bytes_in = report.bytes_in,
                                          .inbound = true},
                                         {});
  return true;
}

}  // namespace postern
