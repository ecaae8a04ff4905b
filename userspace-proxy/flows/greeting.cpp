#include "userspace-proxy/flows/greeting.hpp"

#include <array>

#include "common/policy/host.hpp"
#include "common/policy/learning.hpp"
#include "userspace-proxy/flows/http1_client.hpp"
#include "userspace-proxy/flows/http2_client.hpp"
#include "userspace-proxy/flows/relay.hpp"
#include "userspace-proxy/flows/services.hpp"
#include "userspace-proxy/flows/trial.hpp"

namespace postern::proxy {

void send_alert(Socket& socket, Alert alert) {
  const std::array<char, 7> record{21, 3, 3, 0, 2, 2, static_cast<char>(alert)};
  socket.send({record.data(), record.size()});
}

void serve_requests(Services& services, Destination destination, std::unique_ptr<Link> link) {
  if (link->agreed_on_http2()) {
    services.flows.add(std::make_unique<Http2Client>(services, std::move(destination), std::move(link)));
  } else {
    services.flows.add(std::make_unique<Http1Client>(services, std::move(destination), std::move(link)));
  }
}

Greeting::Greeting(Services& services, Destination destination, std::unique_ptr<Socket> socket)
    : TlsFlow(services, std::move(destination), std::move(socket), {}) {
  deadline_.start(services.settings->handshake_time(), [this] { cut({Reason::handshake_timeout}); });
}

ConnectionDecision Greeting::judge() const {
  return services().settings->matcher.judge_connection(destination_.host, destination_.dialled.port);
}

void Greeting::review() {
  if (!carries(judge(), Protocol::tls)) cut({Reason::policy_changed});
}

void Greeting::record(const Fault& fault) {
  const ConnectionDecision decision = judge();
  const Action action =
      link_ || decision.inspect || is_left_to_learning(decision) ? Action::inspect : Action::pass;
  flow_.close(destination_.event(Layer::tls, action, decision.rule_name, fault));
}

bool Greeting::advance() {
  return link_ ? shake_hands() : read_hello();
}

bool Greeting::read_hello() {
  std::array<char, 4096> bytes;
  for (;;) {
    const Transfer transfer = socket_->receive(bytes);
    if (transfer.outcome == Transfer::Outcome::blocked) return true;
    if (transfer.outcome != Transfer::Outcome::moved) {
      record({Reason::client_gone, "the client closed the connection before its ClientHello"});
      return false;
    }
    const auto status = hello_.feed({bytes.data(), transfer.bytes});
    if (status == ClientHelloReader::Status::complete) return route();
    if (status == ClientHelloReader::Status::malformed) {
      if (!relay_as_tcp()) cut({Reason::not_tls});
      return false;
    }
  }
}

// On a port where learn mode takes any protocol, a hello that no tls rule would take is just other bytes.
bool Greeting::relay_as_tcp() {
  if (judge().protocol != Protocol::tcp) return false;
  destination_.protocol = Protocol::tcp;
  services().flows.add(
      std::make_unique<Relay>(services(), std::move(destination_), std::move(socket_), hello_.bytes()));
  return true;
}

bool Greeting::route() {
  const std::string& name = hello_.server_name();
  if (normalize_host(name) != destination_.host) {
    if (relay_as_tcp()) return false;
    record(name.empty() ? Fault{Reason::sni_missing}
                        : Fault{Reason::sni_mismatch, "the client named " + name});
    send_alert(*socket_, Alert::unrecognized_name);
    return false;
  }
  const ConnectionDecision decision = judge();
  if (is_left_to_learning(decision)) {
    services().flows.add(std::make_unique<Trial>(services(), std::move(destination_), std::move(socket_),
                                                 std::move(hello_), *decision.rule));
    return false;
  }
  if (!decision.inspect) {
    services().flows.add(
        std::make_unique<Relay>(services(), std::move(destination_), std::move(socket_), hello_.bytes()));
    return false;
  }
  if (!start_tls()) return false;
  return shake_hands();
}

bool Greeting::shake_hands() {
  std::string failure;
  const Progress progress = link_->handshake(failure);
  if (progress == Progress::failed) record({Reason::client_handshake_failed, failure});
  // A request often arrives while the handshake is finished. Read now, its reply can carry the session
  // ticket.
  if (progress == Progress::done) {
    link_->expect_input();
    serve_requests(services(), std::move(destination_), std::move(link_));
  }
  return progress == Progress::pending;
}

}  // namespace postern::proxy
