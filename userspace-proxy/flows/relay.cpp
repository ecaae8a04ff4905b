#include "userspace-proxy/flows/relay.hpp"

#include <cassert>

#include "common/policy/learning.hpp"
#include "userspace-proxy/flows/greeting.hpp"
#include "userspace-proxy/flows/services.hpp"

namespace postern::proxy {
namespace {

using State = Conduit::State;

constexpr std::chrono::seconds kResetDelay{5};

}  // namespace

Relay::Relay(Services& services, Destination destination, std::unique_ptr<Socket> client,
             std::string_view preface, std::string note)
    : Flow(services),
      destination_(std::move(destination)),
      note_(std::move(note)),
      flow_(services.recorder),
      rule_(judge().rule),
      client_(std::move(client)),
      outward_(services.pipes, preface),
      inward_(services.pipes) {
  assert(rule_ != nullptr);
  client_->attach(*this);
}

void Relay::take_origin(std::unique_ptr<Socket> origin, const std::optional<Address>& address) {
  address_ = address;
  origin_ = std::move(origin);
  origin_->attach(*this);
}

Decision Relay::judge() const {
  const Settings& settings = *services().settings;
  const auto& [dialled, port] = destination_.dialled;
  if (destination_.host.empty()) {
    return settings.relay_addresses ? settings.matcher.judge_address(Cidr::of(dialled), port, Transport::tcp)
                                    : Decision{};
  }
  const ConnectionDecision decision = settings.matcher.judge_connection(destination_.host, port);
  if (decision.allowed() && (decision.inspect || !carries(decision, destination_.protocol))) return {};
  return {decision.reason, decision.rule_name, decision.rule};
}

void Relay::review() {
  Decision decision = judge();
  if (decision.allowed() && address_ && !destination_.host.empty()) {
    decision = services().settings->matcher.judge_resolved(*decision.rule, Cidr::of(*address_),
                                                           destination_.dialled.port);
  }
  // A dial starts again under the new settings.
  dial_.reset();
  if (!decision.allowed()) return cut({Reason::policy_changed});
  rule_ = decision.rule;
  if (!origin_) schedule();
}

void Relay::record(Fault outcome) {
  if (address_) outcome.address = address_;
  outcome.unchecked = origin_ && !address_;
  if (!note_.empty()) outcome.detail = outcome.detail.empty() ? note_ : note_ + "; " + outcome.detail;
  const bool passed = destination_.protocol == Protocol::tls;
  flow_.close(destination_.event(passed ? Layer::tls : Layer::tcp, passed ? Action::pass : Action::relay,
                                 rule_->name, outcome));
}

void Relay::cut(const Fault& fault) {
  record(fault);
  client_->reset_on_close();
  if (origin_) origin_->reset_on_close();
  end();
}

bool Relay::advance() {
  return origin_ ? move_bytes() : connect();
}

UploadBudget Relay::budget() const {
  return {*services().settings, services().recorder, *rule_};
}

bool Relay::connect() {
  if (!dial_ && !budget().covers(std::max<std::size_t>(outward_.unpaid(), 1)))
    return refuse(budget().refusal());
  const auto& [dialled, port] = destination_.dialled;
  if (!dial_) dial_.emplace(services(), *this, Target{destination_.host, dialled, port}, *rule_);
  const Progress progress = dial_->advance();
  if (progress == Progress::pending) return true;
  if (progress == Progress::done) {
    address_ = dial_->address();
    origin_ = dial_->take_socket();
    dial_.reset();
    return move_bytes();
  }
  return refuse(dial_->fault());
}

bool Relay::refuse(const Fault& fault) {
  if (destination_.protocol == Protocol::tls) {
    record(fault);
    send_alert(*client_,
               verdict_of(fault.reason) == Verdict::deny ? Alert::access_denied : Alert::internal_error);
  } else {
    cut(fault);
  }
  return false;
}

bool Relay::move_bytes() {
  flow_.count_out(outward_.move(*client_, *origin_, budget()));
  if (outward_.state() == State::over_budget) {
    cut(budget().refusal());
    return false;
  }
  flow_.count_in(inward_.move(*origin_, *client_));
  const State out = outward_.state();
  const State in = inward_.state();

  if (out == State::ended && in == State::ended) {
    record({Reason::allowed});
    return false;
  }
  if (out == State::source_failed || in == State::source_failed ||
      (out != State::flowing && in != State::flowing)) {
    pass_reset_on();
  } else if ((out == State::sink_failed || in == State::sink_failed) && !last_call_) {
    // A side that takes no more bytes may still have sent some, and those get a while to be delivered.
    last_call_.emplace(services().agenda.loop()).start(kResetDelay, [this] { pass_reset_on(); });
  }
  return true;
}

void Relay::pass_reset_on() {
  if (ended()) return;
  const bool by_origin = inward_.state() == State::source_failed || outward_.state() == State::sink_failed;
  cut({Reason::allowed, by_origin ? "reset by the origin" : "reset by the client"});
}

}  // namespace postern::proxy
