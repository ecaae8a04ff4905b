#include "userspace-proxy/flows/sniffer.hpp"

#include <array>

#include "common/policy/learning.hpp"
#include "userspace-proxy/flows/admission.hpp"
#include "userspace-proxy/flows/relay.hpp"
#include "userspace-proxy/flows/services.hpp"
#include "userspace-proxy/learn/first_bytes.hpp"

namespace postern::proxy {
namespace {

// In some protocols the origin speaks first, so it is dialled once the client has been silent for this long.
// A slow client is still inspected, and only costs the origin an empty connection.
constexpr std::chrono::milliseconds kClientHeadStart{100};

}  // namespace

Sniffer::Sniffer(Services& services, Destination destination, std::unique_ptr<Socket> client,
                 const EgressRule& rule)
    : Flow(services),
      destination_(std::move(destination)),
      flow_(services.recorder),
      rule_(rule),
      client_(std::move(client)),
      head_start_(services.agenda.loop()) {
  client_->attach(*this);
  head_start_.start(kClientHeadStart, [this] {
    may_dial_ = true;
    schedule();
  });
}

ConnectionDecision Sniffer::judge() const {
  return services().settings->matcher.judge_connection(destination_.host, destination_.dialled.port);
}

void Sniffer::review() {
  // The dial starts again under the new settings.
  dial_.reset();
  origin_.reset();
  judge().allowed() ? schedule() : cut({Reason::policy_changed});
}

void Sniffer::cut(const Fault& fault) {
  flow_.close(destination_.event(Layer::tcp, Action::relay, rule_.name, fault));
  client_->reset_on_close();
  end();
}

bool Sniffer::advance() {
  if (const ConnectionDecision decision = judge(); !is_left_to_learning(decision))
    return hand_over(decision.protocol);
  std::array<char, 1024> bytes;
  if (const Transfer transfer = client_->peek(bytes); transfer.outcome != Transfer::Outcome::blocked)
    return hand_over(protocol_of({bytes.data(), transfer.bytes}));
  return !may_dial_ || origin_is_silent() || hand_over(Protocol::tcp);
}

// False also if the dial fails. The relay then tries for itself, and records why it cannot.
bool Sniffer::origin_is_silent() {
  if (!origin_) {
    const auto& [dialled, port] = destination_.dialled;
    if (!dial_) dial_.emplace(services(), *this, Target{destination_.host, dialled, port}, rule_);
    if (const Progress progress = dial_->advance(); progress != Progress::done)
      return progress == Progress::pending;
    address_ = dial_->address();
    origin_ = dial_->take_socket();
    dial_.reset();
  }
  std::array<char, 1> byte;
  return origin_->peek(byte).outcome == Transfer::Outcome::blocked;
}

// Always false, since this flow is then over.
bool Sniffer::hand_over(Protocol protocol) {
  destination_.protocol = protocol;
  if (protocol == Protocol::tcp && origin_) {
    auto relay = std::make_unique<Relay>(services(), std::move(destination_), std::move(client_));
    relay->take_origin(std::move(origin_), address_);
    services().flows.add(std::move(relay));
  } else {
    start_flow(services(), std::move(destination_), std::move(client_));
  }
  return false;
}

}  // namespace postern::proxy
