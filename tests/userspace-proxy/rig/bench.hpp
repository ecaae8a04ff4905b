// The real worker on loopback, with the test in the places of the agent, the kernel and the sandbox.
#pragma once

#include <sys/un.h>

#include <functional>
#include <future>
#include <memory>
#include <optional>

#include "common/messages/channel.hpp"
#include "common/tls/public_roots.hpp"
#include "common/worker/messages.hpp"
#include "tests/userspace-proxy/rig/dns.hpp"
#include "tests/userspace-proxy/rig/record.hpp"
#include "tests/userspace-proxy/rig/wire.hpp"
#include "userspace-proxy/worker.hpp"

namespace postern::rig {

constexpr std::uint64_t kSandbox = 4242;
constexpr std::uint32_t kPid = 77;
constexpr std::string_view kSecret = "sk-real-secret";
constexpr std::chrono::seconds kTimeout{60};

// The agent's end of one worker's control socket.
class Agent {
 public:
  Agent();

  Descriptor take_listener() { return std::move(listener_); }
  Channel& channel() { return channel_.value(); }
  void connect();
  void hang_up() { channel_.reset(); }
  // Empty for `done`, else the text of `failed`.
  std::string request(MessageType type, std::string_view body = {});

 private:
  Descriptor listener_;
  sockaddr_un name_{.sun_family = AF_UNIX};
  socklen_t name_length_ = sizeof name_;
  std::optional<Channel> channel_;
};

// A rule for a host that resolves to loopback.
EgressRule rule_for(const std::string& host, std::uint16_t port, Protocol protocol = Protocol::tls);
// The same, injecting the credential "model" as x-api-key.
EgressRule injecting(const std::string& host, std::uint16_t port, Protocol protocol = Protocol::tls);
// A request without a body; `fields` are whole lines.
std::string request_for(const std::string& host, std::uint16_t port, std::string_view line = "GET /",
                        std::string_view fields = {});
std::string reply_with(std::string_view body);

// a.test and b.test resolve to 127.0.0.1 without a query.
class Bench {
 public:
  Bench();
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench();

  // Runs a worker in a thread, and makes it the one that agent() talks to.
  void start_worker(std::uint32_t lane = 0);
  // Ends the latest worker without a word.
  void kill_worker();
  bool has_exited(std::size_t worker = 0) const;
  // For a worker that the test runs itself: what start_worker() would give it.
  proxy::Listeners prepare_worker();
  proxy::OriginLookup lookup() const;

  Agent& agent(std::optional<std::size_t> worker = {}) {
    return *agents_.at(worker.value_or(agents_.size() - 1));
  }
  // Starts a worker if there is none. Throws Error if it refuses.
  void configure();
  void allow(std::vector<EgressRule> rules);

  DnsReply ask(std::string_view name);
  Address resolve(const std::string& host) { return ask(host).address.value(); }
  Wire dial(const Endpoint& destination, std::uint64_t sandbox = kSandbox);
  Wire dial(const std::string& host, std::uint16_t port) { return dial({resolve(host), port}); }
  // Trusts only the sandbox's CA.
  Wire dial_tls(const std::string& host, std::uint16_t port);
  // For a client whose port is not known beforehand.
  void steer_all_to(const Endpoint& destination);
  Endpoint tcp_listener() const { return endpoint_of(tcp_.get()); }
  Endpoint udp_listener() const { return endpoint_of(udp_.get()); }

  const Identity sandbox_authority = make_authority("sandbox");
  const Identity origin_authority = make_authority("origins");
  Configuration configuration;
  PublicRoots roots;
  Record record;
  int client_receive_buffer = 0;  // SO_RCVBUF for dial(), unless zero

 private:
  struct Running;

  Descriptor tcp_;
  Descriptor udp_;
  Descriptor steering_;  // a postern_origin for each source port, and for any other at port 0
  std::vector<std::unique_ptr<Agent>> agents_;
  std::vector<std::unique_ptr<Running>> workers_;
};

}  // namespace postern::rig
