#include "tests/userspace-proxy/rig/bench.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <csignal>
#include <cstring>

#include "userspace-proxy/base/state_writer.hpp"

namespace postern::rig {
namespace {

constexpr std::size_t kSteeringBytes = 65536 * sizeof(postern_origin);

Descriptor copy_of(const Descriptor& descriptor) {
  return Descriptor(check(::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0), "copy a descriptor"));
}

void steer(const Descriptor& table, std::uint16_t source_port, const Endpoint& destination,
           std::uint64_t sandbox) {
  postern_origin origin{.sandbox = sandbox, .port = destination.port, .pid = kPid, .comm = "client"};
  std::memcpy(origin.address, destination.address.bytes.data(), sizeof origin.address);
  check(::pwrite(table.get(), &origin, sizeof origin, static_cast<off_t>(source_port * sizeof origin)),
        "steer");
}

}  // namespace

Agent::Agent() : listener_(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
  auto* name = reinterpret_cast<sockaddr*>(&name_);
  check(::bind(listener_.get(), name, sizeof name_.sun_family), "bind a control socket");
  check(::listen(listener_.get(), 8), "listen on a control socket");
  check(::getsockname(listener_.get(), name, &name_length_), "name a control socket");
  connect();
}

void Agent::connect() {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  check(::connect(socket.get(), reinterpret_cast<sockaddr*>(&name_), name_length_), "reach the worker");
  channel_.emplace(std::move(socket), Channel::Bounds{.body_bytes = 4096});
}

std::string Agent::request(MessageType type, std::string_view body) {
  channel().send(type, body, kTimeout);
  for (;;) {
    const Message answer = channel().receive(kTimeout);
    if (answer.type == MessageType::done) return "";
    if (answer.type != MessageType::wake) return "failed: " + std::string(answer.body.reveal());
  }
}

EgressRule rule_for(const std::string& host, std::uint16_t port, Protocol protocol) {
  return {.name = "rule for " + host,
          .hosts = {host},
          .ports = {port},
          .protocol = protocol,
          .allow_addresses = {Cidr::parse("127.0.0.0/8").value()}};
}

EgressRule injecting(const std::string& host, std::uint16_t port, Protocol protocol) {
  EgressRule rule = rule_for(host, port, protocol);
  rule.inject = {{.credential = "model", .name = "x-api-key"}};
  return rule;
}

std::string request_for(const std::string& host, std::uint16_t port, std::string_view line,
                        std::string_view fields) {
  return fmt::format("{} HTTP/1.1\r\nHost: {}:{}\r\n{}\r\n", line, host, port, fields);
}

std::string reply_with(std::string_view body) {
  return fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
}

struct Bench::Running {
  proxy::EventLoop loop;
  std::future<void> thread;

  ~Running() {
    loop.post([this] { loop.stop(); });
    thread.wait();
  }
};

Bench::Bench()
    : tcp_(bind_loopback(SOCK_STREAM | SOCK_NONBLOCK)),
      udp_(bind_loopback(SOCK_DGRAM | SOCK_NONBLOCK)),
      steering_(::memfd_create("steering", MFD_CLOEXEC)) {
  std::signal(SIGPIPE, SIG_IGN);
  check(::listen(tcp_.get(), SOMAXCONN), "listen");
  check(::ftruncate(steering_.get(), kSteeringBytes), "size the steering table");
  const Address loopback = Address::parse("127.0.0.1").value();
  configuration.policy.credentials = {{.name = "model", .secret = "model"}};
  configuration.credentials["model"].value = Secret(kSecret);
  configuration.authority_certificate = sandbox_authority.certificate;
  configuration.authority_key = Secret(sandbox_authority.key);
  configuration.upstream_authorities = origin_authority.certificate;
  configuration.resolver.hosts = {{"a.test", {loopback}}, {"b.test", {loopback}}};
}

Bench::~Bench() = default;

proxy::Listeners Bench::prepare_worker() {
  proxy::Listeners listeners{.control = agents_.emplace_back(std::make_unique<Agent>())->take_listener()};
  listeners.tcp.push_back(copy_of(tcp_));
  listeners.udp.push_back(copy_of(udp_));
  return listeners;
}

// It makes only calls that a confined worker may.
proxy::OriginLookup Bench::lookup() const {
  const std::shared_ptr<void> table(
      ::mmap(nullptr, kSteeringBytes, PROT_READ, MAP_SHARED, steering_.get(), 0),
      [](void* memory) { ::munmap(memory, kSteeringBytes); });
  return [table](int socket) -> std::optional<postern_origin> {
    sockaddr_storage peer{};
    socklen_t length = sizeof(sockaddr);
    if (::getsockopt(socket, SOL_SOCKET, SO_PEERNAME, &peer, &length) != 0) return std::nullopt;
    const auto* origins = static_cast<const postern_origin*>(table.get());
    const postern_origin& own = origins[Endpoint::from_sockaddr(peer).value().port];
    const postern_origin& origin = origins[0].sandbox != 0 ? origins[0] : own;
    return origin.sandbox != 0 ? std::optional(origin) : std::nullopt;
  };
}

void Bench::start_worker(std::uint32_t lane) {
  Running& running = *workers_.emplace_back(std::make_unique<Running>());
  running.thread =
      std::async(std::launch::async, [this, &running, lane, listeners = prepare_worker()]() mutable noexcept {
        StateWriter state(record.fd(), lane);
        const proxy::Worker worker(running.loop, kSandbox, std::move(listeners), state, roots, lookup());
        running.loop.run();
      });
}

void Bench::kill_worker() {
  workers_.pop_back();
  agents_.pop_back();
}

bool Bench::has_exited(std::size_t worker) const {
  return workers_.at(worker)->thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void Bench::configure() {
  if (agents_.empty()) start_worker();
  const std::string failure = agent().request(MessageType::configure, encode(configuration).reveal());
  if (!failure.empty()) throw Error("{}", failure);
}

void Bench::allow(std::vector<EgressRule> rules) {
  configuration.policy.egress = std::move(rules);
  configure();
}

DnsReply Bench::ask(std::string_view name) {
  Wire wire(bind_loopback(SOCK_DGRAM));
  wire.connect(udp_listener());
  wire.send(dns_query(name, kA));
  std::array<char, 512> reply{};
  const std::size_t size =
      check(::recv(wire.fd(), reply.data(), reply.size(), 0), "hear from the worker's resolver");
  return read_dns_reply({reply.data(), size});
}

Wire Bench::dial(const Endpoint& destination, std::uint64_t sandbox) {
  Descriptor socket = bind_loopback(SOCK_STREAM);
  if (client_receive_buffer != 0)
    ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &client_receive_buffer, sizeof client_receive_buffer);
  steer(steering_, endpoint_of(socket.get()).port, destination, sandbox);
  Wire wire(std::move(socket));
  wire.connect(tcp_listener());
  return wire;
}

Wire Bench::dial_tls(const std::string& host, std::uint16_t port) {
  Wire wire = dial(host, port);
  wire.connect_tls(host, sandbox_authority.certificate);
  return wire;
}

void Bench::steer_all_to(const Endpoint& destination) {
  steer(steering_, 0, destination, kSandbox);
}

}  // namespace postern::rig
