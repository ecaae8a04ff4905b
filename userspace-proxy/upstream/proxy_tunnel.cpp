#include "userspace-proxy/upstream/proxy_tunnel.hpp"

#include <array>

#include "common/base64.hpp"
#include "common/error.hpp"
#include "userspace-proxy/io/tunnel_socket.hpp"
#include "userspace-proxy/upstream/network.hpp"

namespace postern::proxy {
namespace {

using Kind = Http1Reader::Piece::Kind;
using Outcome = Transfer::Outcome;

Secret connect_request(const std::string& authority, const Secret& login) {
  std::string text = fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n", authority);
  if (!login.empty()) {
    std::string encoded = to_base64(login.reveal());
    text += "Proxy-Authorization: Basic ";
    // The text must not move once the login is in it.
    text.reserve(text.size() + encoded.size() + 4);
    text.append(encoded).append("\r\n");
    ::explicit_bzero(encoded.data(), encoded.size());
  }
  text += "\r\n";
  Secret request(text);
  ::explicit_bzero(text.data(), text.size());
  return request;
}

}  // namespace

ProxyTunnel::ProxyTunnel(Network& network, Task& owner, const Target& target)
    : network_(network),
      owner_(owner),
      proxy_(*network.settings->proxy),
      authority_(target.host.empty() ? Endpoint{target.address, target.port}.text()
                                     : target.host + ':' + std::to_string(target.port)),
      request_(connect_request(authority_, proxy_.login)),
      deadline_(network.agenda.loop()) {
  if (const auto address = Address::parse(proxy_.host)) {
    resolution_ = std::make_shared<Resolution>(Resolution{.done = true, .addresses = {*address}});
  } else {
    resolution_ = network.resolver->resolve(proxy_.host, owner);
  }
  // The answer has no body that is worth reading.
  reader_.expect_reply_to("HEAD");
}

Progress ProxyTunnel::fail(Reason reason, std::string detail) {
  const std::string alert = carrier_ != nullptr ? carrier_->alert() : "";
  fault_ = {reason, alert.empty() ? std::move(detail) : "the proxy sent " + alert};
  return Progress::failed;
}

Progress ProxyTunnel::advance() {
  if (late_) return fail(Reason::proxy_failed, "the proxy did not answer in time");
  Progress progress = socket_ || handshake_ ? Progress::done : connect();
  if (progress == Progress::done && handshake_) progress = shake_hands();
  if (progress == Progress::done) progress = ask();
  if (progress == Progress::done) progress = read_answer();
  if (progress != Progress::pending) deadline_.cancel();
  return progress;
}

Progress ProxyTunnel::connect() {
  const std::chrono::seconds timeout = network_.settings->handshake_time();
  if (!race_) {
    if (!resolution_->done) return Progress::pending;
    std::vector<Address> addresses = resolution_->addresses;
    if (!Address::parse(proxy_.host))
      std::erase_if(addresses, [](const Address& address) { return !may_be_proxy(Cidr::of(address)); });
    if (addresses.empty()) return fail(Reason::proxy_failed, "the proxy's name has no usable address");
    race_.emplace(network_.agenda.loop(), network_.allowance, owner_, addresses, proxy_.port, timeout);
  }
  const Progress progress = race_->advance();
  if (progress == Progress::failed)
    return fail(Reason::proxy_failed, "cannot connect to the proxy: " + describe_errno(race_->error()));
  if (progress == Progress::pending) return progress;

  deadline_.start(timeout, [this] {
    late_ = true;
    owner_.schedule();
  });
  socket_ = race_->take_socket();
  if (!proxy_.secure) return Progress::done;
  handshake_ = std::make_unique<Link>(std::move(socket_));
  carrier_ = handshake_.get();
  if (handshake_->start_tls(network_.origin_tls->connect_to(proxy_.host, Versions::http1)))
    return Progress::done;
  return fail(Reason::memory_limit, {});
}

Progress ProxyTunnel::shake_hands() {
  std::string failure;
  const Progress progress = handshake_->handshake(failure);
  if (progress == Progress::pending) return progress;
  if (const std::string fault = certificate_fault(handshake_->tls()); !fault.empty())
    return fail(Reason::proxy_failed, "the proxy's certificate did not verify: " + fault);
  if (progress == Progress::failed)
    return fail(Reason::proxy_failed, "the TLS handshake with the proxy failed: " + failure);
  socket_ = socket_within(std::move(handshake_));
  return Progress::done;
}

Progress ProxyTunnel::ask() {
  const std::string_view rest = request_.reveal().substr(sent_);
  if (rest.empty()) return Progress::done;
  const Transfer transfer = socket_->send(rest);
  sent_ += transfer.bytes;
  // If the proxy has gone, reading its answer finds out why.
  return transfer.bytes == rest.size() || transfer.outcome == Outcome::failed ? Progress::done
                                                                              : Progress::pending;
}

// Only the status goes on the record: the rest of what a proxy says may quote the login.
Progress ProxyTunnel::read_answer() {
  std::array<char, 4096> bytes;
  for (;;) {
    const Transfer seen = socket_->peek(bytes);
    if (seen.outcome == Outcome::blocked) return Progress::pending;
    if (seen.outcome != Outcome::moved) return fail(Reason::proxy_failed, "the proxy closed the connection");
    const auto piece = reader_.next({bytes.data(), seen.bytes}, network_.settings->limits.header_bytes);
    if (piece.kind == Kind::error || socket_->receive({bytes.data(), piece.consumed}).bytes != piece.consumed)
      return fail(Reason::proxy_failed, "the proxy's answer is not HTTP/1");
    if (piece.kind != Kind::head || reader_.head().is_interim()) continue;
    const std::uint16_t status = reader_.head().status;
    if (status / 100 == 2) return Progress::done;
    return fail(status == 407 ? Reason::proxy_login : Reason::proxy_refused,
                "the proxy answered " + std::to_string(status));
  }
}

}  // namespace postern::proxy
