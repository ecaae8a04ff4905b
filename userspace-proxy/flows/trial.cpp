#include "userspace-proxy/flows/trial.hpp"

#include <openssl/ssl.h>

#include <array>

#include "common/policy/learning.hpp"
#include "common/worker/flow_notes.hpp"
#include "userspace-proxy/flows/greeting.hpp"
#include "userspace-proxy/flows/relay.hpp"
#include "userspace-proxy/flows/services.hpp"
#include "userspace-proxy/learn/first_bytes.hpp"

namespace postern::proxy {
namespace {

using Offer = ClientHelloReader::Offer;

constexpr std::string_view kRefusesAuthority = "its client refused postern's CA";
constexpr std::string_view kHangsUp = "its client hung up on postern's certificate";
constexpr std::string_view kNotHttp = "it does not speak HTTP inside TLS";
constexpr std::string_view kUnannounced = "neither side announced HTTP";
constexpr std::string_view kWantsCertificate = "the origin asks for a client certificate";
constexpr std::string_view kUnknownIssuer = "the origin's certificate does not verify (see --upstream-ca)";
constexpr std::string_view kRefusesHandshake = "the origin refused postern's handshake";

std::string unread_note(std::string_view obstacle) {
  return std::string(kNoteUnread).append(obstacle);
}

}  // namespace

Trial::Trial(Services& services, Destination destination, std::unique_ptr<Socket> socket,
             ClientHelloReader hello, const EgressRule& rule)
    : TlsFlow(services, std::move(destination), std::move(socket), std::move(hello)),
      rule_(rule),
      target_{.host = destination_.host, .port = destination_.dialled.port} {}

void Trial::review() {
  // A probe starts again under the new settings.
  probe_.reset();
  const ConnectionDecision decision =
      services().settings->matcher.judge_connection(target_.host, target_.port);
  if (!is_left_to_learning(decision)) {
    if (phase_ < Phase::listening || !carries(decision, Protocol::tls)) return cut({Reason::policy_changed});
    phase_ = Phase::settled;
  }
  schedule();
}

void Trial::record(const Fault& fault) {
  flow_.close(destination_.event(Layer::tls, Action::inspect, rule_.name, fault));
}

bool Trial::advance() {
  if (phase_ == Phase::probing) return choose();
  return phase_ == Phase::shaking_hands ? shake_hands() : listen();
}

bool Trial::choose() {
  const Lesson lesson = services().lessons.of(destination_);
  if (!lesson.obstacle.empty()) return pass(lesson.obstacle);
  if (hello_.offer() == Offer::other) return pass(kNotHttp);
  if (probe_failure_ == Reason::origin_handshake_failed) return pass(kRefusesHandshake);
  // If the origin cannot be reached, the client's request is told why, and is on the record.
  if (probe_failure_) return inspect();
  if (!lesson.probed) {
    if (!probe_) {
      probe_.emplace(services(), target_, rule_, true, Versions::both,
                     [this](const Connected& outcome) { on_probed(outcome); });
    }
    return true;
  }
  probe_.reset();
  announced_ = hello_.offer() == Offer::http || lesson.origin_announces_http;
  return announced_ || usual_protocol(target_.port) == Protocol::tls ? inspect() : pass(kUnannounced);
}

void Trial::on_probed(const Connected& outcome) {
  Lesson& lesson = services().lessons.of(destination_);
  if (outcome.link) {
    const unsigned char* protocol = nullptr;
    unsigned size = 0;
    SSL_get0_alpn_selected(outcome.link->tls(), &protocol, &size);
    lesson.probed = true;
    lesson.origin_announces_http = size > 0;
    // A server lists signature algorithms only to ask for a certificate.
    if (SSL_get_sigalgs(outcome.link->tls(), -1, nullptr, nullptr, nullptr, nullptr, nullptr) > 0)
      lesson = {kWantsCertificate};
    outcome.link->end_output();
    outcome.link->flush();
  } else if (outcome.fault.reason == Reason::origin_certificate) {
    lesson = {kUnknownIssuer};
  } else {
    probe_failure_ = outcome.fault.reason;
  }
  probe_.reset();
  schedule();
}

bool Trial::pass(std::string_view obstacle) {
  services().flows.add(std::make_unique<Relay>(services(), std::move(destination_), std::move(socket_),
                                               hello_.bytes(), unread_note(obstacle)));
  return false;
}

bool Trial::inspect() {
  // A client that gave up during the probe has refused nothing.
  std::array<char, 1> byte;
  socket_->expect_input();
  const Transfer::Outcome outcome = socket_->peek(byte).outcome;
  if (outcome == Transfer::Outcome::ended || outcome == Transfer::Outcome::failed) {
    record({Reason::client_gone});
    return false;
  }
  if (!start_tls()) return false;
  phase_ = Phase::shaking_hands;
  deadline_.start(services().settings->handshake_time(), [this] {
    if (phase_ == Phase::shaking_hands) return cut({Reason::handshake_timeout});
    // An idle HTTP client is keeping a spare connection. Any other may be waiting for the origin to speak.
    if (announced_) phase_ = Phase::settled;
    schedule();
  });
  return shake_hands();
}

bool Trial::shake_hands() {
  std::string failure;
  const Progress progress = link_->handshake(failure);
  if (progress != Progress::done) return progress == Progress::pending || note_hang_up();
  phase_ = Phase::listening;
  link_->expect_input();
  return listen();
}

bool Trial::listen() {
  if (const std::string_view input = link_->input(); !input.empty()) {
    if (!announced_ && protocol_of(input) != Protocol::http) {
      services().lessons.of(destination_) = {kNotHttp};
      cut({Reason::bad_request, unread_note(kNotHttp)});
      return false;
    }
    services().lessons.note_request(destination_);
  } else if (phase_ == Phase::listening && !services().draining) {
    link_->flush();
    return link_->ending() == Link::Ending::open || note_hang_up();
  }
  serve_requests(services(), std::move(destination_), std::move(link_));
  return false;
}

// Many clients judge a certificate only after the handshake, and then just close. So does one that has opened
// a connection too many, but that one has sent requests as well. Always false, since this flow is over.
bool Trial::note_hang_up() {
  const bool alerted = !link_->alert().empty();
  if (!alerted && services().lessons.has_requested(destination_)) return false;
  const std::string_view obstacle = alerted ? kRefusesAuthority : kHangsUp;
  if (Lesson& lesson = services().lessons.of(destination_); lesson.obstacle.empty()) {
    lesson.obstacle = obstacle;
    if (!alerted) lesson.doubter = destination_.pid;
  }
  record({Reason::client_handshake_failed, unread_note(obstacle)});
  return false;
}

}  // namespace postern::proxy
