#include "sdk/backends/e2b/holder.hpp"

#include <sys/socket.h>

#include "common/host/child.hpp"
#include "common/host/unix_socket.hpp"
#include "run/environment.hpp"
#include "sdk/backends/e2b/guest.hpp"
#include "sdk/backends/e2b/orders.hpp"
#include "sdk/backends/local/local.hpp"
#include "sdk/driver/waits.hpp"
#include "sdk/holder/evidence_collector.hpp"

namespace postern::harness {
namespace {

constexpr const char* kE2bProgram = "postern-e2b";
constexpr const char* kLinkLost = "the process that talks to E2B was lost";

e2b::LinkOrder link_order(const Held& held, const StartOrder& order, E2bOptions options) {
  if (options.relay.empty()) options.relay = own_program("postern-relay");
  const NodeSettings& node = held.node.settings;
  e2b::LinkOrder link{std::move(options), order.run_id, order.lifetime, node.proxy.parent,
                      node.proxy.authorities};
  link.authorities += held.sandbox.record().settings.upstream_authorities.value_or("");
  for (const char* name : {"ca.pem", "ca-bundle.pem", "truststore.p12"})
    link.trust_files[name] = read_file(trust_directory(node, held.sandbox.name()) / name);
  return link;
}

Environment guest_environment(const Policy& policy) {
  static_assert(std::string_view(e2b::kGuestTrust) == kTrustPath);
  Environment environment =
      command_environment({.name = e2b::kGuestUser, .home = e2b::kGuestHome}, policy, {}, {}, {});
  environment.erase("PATH");
  return environment;
}

// It is never killed: if the holder is, it still destroys the microVM.
class Link {
 public:
  void start(const e2b::LinkOrder& order, Descriptor near_end) {
    auto [ours, theirs] = socket_pair(SOCK_STREAM);
    spawn_child({.program = own_program(kE2bProgram),
                 .name = std::string(e2b::kLinkName),
                 .descriptors = {{kHolderSocket, theirs.get()}, {e2b::kPeerSocket, near_end.get()}}});
    channel_.emplace(std::move(ours)).send({.kind = DriverMessage::Kind::start, .text = encode_json(order)});
  }

  // The first call returns when the tunnel is open. The second can only throw.
  Async<> await_news() {
    DriverMessage news{.kind = DriverMessage::Kind::failed, .text = kLinkLost};
    try {
      news = co_await next_message(*channel_);
    } catch (const Error&) {  // `news` says so.
    }
    if (news.kind != DriverMessage::Kind::done) throw Error("{}", printable(news.text));
  }

  void ask_to_destroy() {
    if (channel_) ::shutdown(channel_->fd(), SHUT_WR);
  }

  void await_destruction(Evidence& evidence) {
    if (!channel_) return;
    DriverMessage last;
    try {
      while (last.kind != DriverMessage::Kind::closed) last = channel_->receive(std::chrono::minutes(5));
    } catch (const Error&) {
      last.text = kLinkLost;
    }
    if (last.text.empty()) return;
    evidence.destroyed = false;
    add_problem(evidence, printable(last.text) + "; a microVM may stay until its timeout, with no way out");
  }

 private:
  std::optional<DriverChannel> channel_;
};

Async<> serve_guest(Caller& caller, Session& session, Link& link, bool in_setup) {
  if (co_await race(link.await_news(), until_readable(caller.fd()), session.idle()) == 0)
    co_await race(serve(caller, session, in_setup), link.await_news());
}

void hold_on_e2b(Caller& caller, const StartOrder& order, Evidence& evidence) {
  const auto options = decode_json<E2bOptions>(order.options);
  Link link;
  const auto use = [&](Held& held) {
    auto [links, near_ends] = socket_pair(SOCK_STREAM);
    auto [ours, theirs] = socket_pair(SOCK_STREAM);
    const Child near_end({.program = own_program(kE2bProgram),
                          .name = std::string(e2b::kNearEndName),
                          .descriptors = {{kHolderSocket, theirs.get()},
                                          {e2b::kPeerSocket, near_ends.get()},
                                          {e2b::kSandboxNetwork, held.network_namespace.get()},
                                          {e2b::kSandboxCgroup, held.cgroup.fd()}}});
    theirs.reset();
    near_ends.reset();
    link.start(link_order(held, order, options), std::move(links));
    LocalSession session(held, caller, order, std::move(ours), e2b::kGuestWorkspace, guest_environment);
    run_to_end(held.node.loop, serve_guest(caller, session, link, order.setup.has_value()));
    // The keys are revoked meanwhile.
    link.ask_to_destroy();
  };
  std::exception_ptr failure;
  try {
    with_local_sandbox(order, options.local, evidence, use);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  link.ask_to_destroy();
  link.await_destruction(evidence);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

constexpr Holder kE2bHolder{kE2bBackend.name, hold_on_e2b};

}  // namespace postern::harness
