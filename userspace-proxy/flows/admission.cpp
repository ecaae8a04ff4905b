#include "userspace-proxy/flows/admission.hpp"

#include <sys/socket.h>

#include <cstring>

#include "common/policy/learning.hpp"
#include "userspace-proxy/dns/name_table.hpp"
#include "userspace-proxy/flows/dns_connection.hpp"
#include "userspace-proxy/flows/greeting.hpp"
#include "userspace-proxy/flows/http1_client.hpp"
#include "userspace-proxy/flows/relay.hpp"
#include "userspace-proxy/flows/services.hpp"
#include "userspace-proxy/flows/sniffer.hpp"
#include "userspace-proxy/process/memory_reserve.hpp"

namespace postern::proxy {
namespace {

constexpr std::uint16_t kDnsPort = 53;

Destination destination_of(const postern_origin& origin) {
  Destination destination{.dialled = {.port = origin.port},
                          .pid = origin.pid,
                          .comm = std::string(origin.comm, ::strnlen(origin.comm, sizeof origin.comm))};
  std::memcpy(destination.dialled.address.bytes.data(), origin.address, sizeof origin.address);
  return destination;
}

}  // namespace

std::optional<postern_origin> origin_from_kernel(int socket) {
  postern_origin origin{};
  socklen_t size = sizeof origin;
  if (::getsockopt(socket, POSTERN_SOL, POSTERN_SO_ORIGIN, &origin, &size) != 0 || size != sizeof origin) {
    return std::nullopt;
  }
  return origin;
}

void start_flow(Services& services, Destination destination, std::unique_ptr<Socket> socket) {
  Flows& flows = services.flows;
  if (destination.protocol == Protocol::tls) {
    flows.add(std::make_unique<Greeting>(services, std::move(destination), std::move(socket)));
  } else if (destination.protocol == Protocol::http) {
    flows.add(std::make_unique<Http1Client>(services, std::move(destination),
                                            std::make_unique<Link>(std::move(socket))));
  } else {
    flows.add(std::make_unique<Relay>(services, std::move(destination), std::move(socket)));
  }
}

Admission::Admission(Services& services, const NameTable& names, Responder& responder, std::uint64_t sandbox,
                     OriginLookup lookup)
    : services_(services),
      names_(names),
      responder_(responder),
      sandbox_(sandbox),
      lookup_(std::move(lookup)) {}

// Fills in the destination's host and protocol.
Fault Admission::judge(Destination& destination, bool last_descriptor) const {
  const Settings& settings = *services_.settings;
  const auto& [address, port] = destination.dialled;
  Decision decision;
  if (port == kDnsPort) {
    decision.reason = Reason::allowed;
  } else if (settings.synthetic.v4.contains(address) || settings.synthetic.v6.contains(address)) {
    auto host = names_.name_of(address, settings.synthetic);
    if (!host) return {Reason::unknown_address};
    destination.host = std::move(*host);
    const ConnectionDecision connection = settings.matcher.judge_connection(destination.host, port);
    destination.protocol = connection.protocol;
    decision = {connection.reason, connection.rule_name};
  } else if (settings.relay_addresses) {
    decision = settings.matcher.judge_address(Cidr::of(address), port, Transport::tcp);
  } else {
    return {Reason::unknown_address};
  }

  if (!decision.allowed()) return {.reason = decision.reason, .rule = decision.rule_name};
  if (last_descriptor) return {Reason::connection_limit, "the worker has no file descriptor left"};
  if (services_.flows.size() >= settings.limits.connections) return {Reason::connection_limit};
  if (memory_is_short()) return {Reason::memory_limit};
  return {Reason::allowed};
}

void Admission::record(const Destination& destination, const Fault& fault) {
  services_.recorder.record(destination.event(Layer::tcp, Action::relay, {}, fault));
}

void Admission::admit(Descriptor connection, bool last_descriptor) {
  const auto origin = lookup_(connection.get());
  if (!origin || origin->sandbox != sandbox_) {
    // Where another sandbox was going is not for this one's record.
    services_.recorder.record(
        {.layer = Layer::tcp, .action = Action::relay, .reason = Reason::foreign_connection});
    return reset_connection(std::move(connection));
  }

  services_.recorder.count(Counter::connections);
  Destination destination = destination_of(*origin);
  if (const Fault fault = judge(destination, last_descriptor); fault.reason != Reason::allowed) {
    record(destination, fault);
    return reset_connection(std::move(connection));
  }
  auto socket =
      Socket::adopt(services_.agenda.loop(), services_.allowance, std::move(connection), Peer::client);
  if (!socket) return record(destination, {Reason::memory_limit});
  socket->expect_input();

  if (destination.dialled.port == kDnsPort) {
    return services_.flows.add(
        std::make_unique<DnsConnection>(services_, responder_, std::move(destination), std::move(socket)));
  }
  if (destination.protocol == Protocol::tcp && !destination.host.empty()) {
    const ConnectionDecision decision =
        services_.settings->matcher.judge_connection(destination.host, destination.dialled.port);
    if (is_left_to_learning(decision)) {
      return services_.flows.add(
          std::make_unique<Sniffer>(services_, std::move(destination), std::move(socket), *decision.rule));
    }
  }
  start_flow(services_, std::move(destination), std::move(socket));
}

}  // namespace postern::proxy
