#include "userspace-proxy/upstream/dial.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/policy/requests/matcher.hpp"
#include "userspace-proxy/upstream/network.hpp"
#include "userspace-proxy/upstream/proxy_tunnel.hpp"

namespace postern::proxy {
namespace {

// Where only a proxy has a route, lookups of outside names often go unanswered.
constexpr std::chrono::seconds kLookupTimeWithProxy{3};

}  // namespace

Dial::Dial(Network& network, Task& owner, Target target, const EgressRule& rule)
    : network_(network), owner_(owner), target_(std::move(target)), rule_(rule) {
  if (target_.host.empty()) {
    resolution_ = std::make_shared<Resolution>(Resolution{.done = true, .addresses = {target_.address}});
    return;
  }
  resolution_ = network.resolver->resolve(target_.host, owner);
  const std::optional<ParentProxy>& proxy = network.settings->proxy;
  if (resolution_->done || !proxy || proxy->excepts(target_.host)) return;
  lookup_deadline_.emplace(network.agenda.loop()).start(kLookupTimeWithProxy, [this] {
    if (!resolution_ || resolution_->done) return;
    // With no answer to judge, only a proxy that may resolve the name is worth going on to.
    if (resolution_->addresses.empty() && !network_.settings->proxy->resolves) return;
    resolution_ = std::make_shared<Resolution>(Resolution{
        .done = true, .addresses = resolution_->addresses, .failure = "the resolver did not answer in time"});
    owner_.schedule();
  });
}

Dial::~Dial() = default;

// Leaves the first refusal in the fault.
std::vector<Address> Dial::guard(const std::vector<Address>& addresses) {
  if (target_.host.empty()) return addresses;
  std::vector<Address> allowed;
  for (const Address& address : addresses) {
    const Decision decision =
        network_.settings->matcher.judge_resolved(rule_, Cidr::of(address), target_.port);
    if (decision.allowed()) {
      allowed.push_back(address);
    } else if (!fault_.address) {
      fault_ = {.reason = decision.reason, .rule = decision.rule_name, .address = address};
    }
  }
  return allowed;
}

bool Dial::choose_way(const Resolution& resolution) {
  const Settings& settings = *network_.settings;
  fault_ = {Reason::resolve_failed, resolution.failure};
  std::vector<Address> allowed = guard(resolution.addresses);
  if (settings.proxy && !settings.proxy->excepts(target_.host)) {
    const auto needs_proxy = [&](const Address& address) { return !settings.proxy->excepts(address); };
    if (std::ranges::all_of(allowed, needs_proxy)) {
      // The proxy resolves the name again, and may pick any of its addresses.
      if (fault_.address) return false;
      if (allowed.empty() && !settings.proxy->resolves) {
        fault_.reason = Reason::unchecked_address;
        return false;
      }
      // Nobody has vouched for a learnt name, which the proxy might find to be private.
      if (allowed.empty() && learnt_reason(rule_.name) != Reason::none) return false;
      if (!allowed.empty()) address_ = allowed.front();
      tunnel_ = std::make_unique<ProxyTunnel>(network_, owner_, target_);
      return true;
    }
    std::erase_if(allowed, needs_proxy);
  }
  if (allowed.empty()) return false;
  race_.emplace(network_.agenda.loop(), network_.allowance, owner_, allowed, target_.port,
                settings.handshake_time());
  return true;
}

Progress Dial::advance() {
  if (resolution_) {
    if (!resolution_->done) return Progress::pending;
    if (!choose_way(*std::exchange(resolution_, nullptr))) return Progress::failed;
  }
  if (tunnel_) {
    const Progress progress = tunnel_->advance();
    if (progress == Progress::failed) fault_ = tunnel_->fault();
    return progress;
  }
  const Progress progress = race_->advance();
  if (progress == Progress::done) address_ = race_->address();
  if (progress == Progress::failed) {
    const int error = race_->error();
    fault_ = {
        .reason = error == EMFILE || error == ENFILE ? Reason::connection_limit : Reason::connect_failed,
        .detail = describe_errno(error),
        .address = race_->address()};
  }
  return progress;
}

std::unique_ptr<Socket> Dial::take_socket() {
  return tunnel_ ? tunnel_->take_socket() : race_->take_socket();
}

}  // namespace postern::proxy
