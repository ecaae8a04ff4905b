#include "userspace-proxy/upstream/connector.hpp"

#include "userspace-proxy/upstream/network.hpp"
#include "userspace-proxy/upstream/origin_alert.hpp"

namespace postern::proxy {

Connector::Connector(Network& network, const Target& target, const EgressRule& rule, bool secure,
                     Versions versions, Handler handler)
    : Task(network.agenda),
      network_(network),
      target_(target),
      secure_(secure),
      versions_(versions),
      handler_(std::move(handler)),
      dial_(network, *this, target, rule),
      deadline_(network.agenda.loop()) {
  schedule();
}

void Connector::run() {
  if (link_) return shake_hands();
  const Progress progress = dial_.advance();
  if (progress == Progress::pending) return;
  if (progress == Progress::failed) return std::exchange(handler_, nullptr)({.fault = dial_.fault()});

  link_ = std::make_unique<Link>(dial_.take_socket());
  if (!secure_) return finish(Reason::allowed);
  if (!link_->start_tls(network_.origin_tls->connect_to(target_.host, versions_)))
    return finish(Reason::memory_limit);
  deadline_.start(network_.settings->handshake_time(), [this] {
    late_ = true;
    schedule();
  });
  shake_hands();
}

void Connector::shake_hands() {
  if (late_)
    return finish(Reason::origin_handshake_failed, "the origin did not finish the handshake in time");
  std::string failure;
  const Progress progress = link_->handshake(failure);
  if (progress == Progress::pending) return;
  if (std::string fault = certificate_fault(link_->tls()); !fault.empty()) {
    return finish(Reason::origin_certificate, std::move(fault));
  }
  if (auto alert = alert_from_origin(*link_)) return finish(alert->reason, std::move(alert->detail));
  finish(progress == Progress::done ? Reason::allowed : Reason::origin_handshake_failed, std::move(failure));
}

void Connector::finish(Reason reason, std::string detail) {
  if (reason != Reason::allowed) link_.reset();
  const bool http2 = link_ && (secure_ ? link_->agreed_on_http2() : versions_ == Versions::http2);
  Fault outcome{.reason = reason,
                .detail = std::move(detail),
                .address = dial_.address(),
                .unchecked = !dial_.address()};
  std::exchange(handler_, nullptr)({std::move(link_), http2, std::move(outcome)});
}

}  // namespace postern::proxy
