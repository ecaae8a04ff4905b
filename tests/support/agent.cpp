#include "tests/support/agent.hpp"

#include <bpf/bpf.h>

#include <atomic>
#include <csignal>

#include "agent/control/client.hpp"
#include "agent/core/daemon/places.hpp"
#include "bpf/layout.h"
#include "common/json_codec.hpp"

namespace postern::test {

std::string web_policy(std::string_view rules, std::string_view rest) {
  return policy_with(fmt::format("{}, {}], {}", kWebRules, rules, rest));
}

std::string echo_rule(std::uint16_t port, std::string_view protocol) {
  return fmt::format("{{cidrs: [{}, \"{}\"], ports: [{}], protocol: {}}}", kOrigin, kOrigin6, port, protocol);
}

std::string Enrolled::key_seen(rig::Wire& wire) {
  static std::atomic<int> serial = 0;
  const std::string path = fmt::format("/key/{}", ++serial);
  if (const rig::HttpMessage reply = get(wire, "api.test", path); reply.status() != 200)
    return reply.head + reply.body;
  const std::string head = origins().requests(path).at(0);
  const std::size_t start = head.find("x-api-key: ");
  return start == std::string::npos ? "" : head.substr(start + 11, head.find('\r', start) - start - 11);
}

std::string Enrolled::key_seen() const {
  rig::Wire wire = dial_api();
  return key_seen(wire);
}

Agent::Agent(Words flags) : flags_(std::move(flags)) {
  start();
}

Agent::~Agent() {
  process_.reset();
  dismantle_node({.state_directory = state, .pin_directory = state / "bpf", .worker_cgroup = workers.path()});
}

Command Agent::command() const {
  return {Words{program, "agent", "--state-dir", state, "--audit", audit, "--worker-cgroup", workers.path()} +
          origins().flags() + flags_};
}

void Agent::start() {
  process_ = std::make_unique<Process>(command());
  process_->await_output("serving at");
}

Result Agent::stop(int signal) {
  // The manager dies after a core that is killed, and holds listeners until then.
  const pid_t child = manager();
  process_->signal(signal);
  Result result = process_->wait();
  await("the manager's end", [&] { return !is_alive(child); });
  return result;
}

Result Agent::cli(const Words& words, const Words& environment) const {
  return execute({Words{program} + words + Words{"--state-dir", state}, environment});
}

std::string Agent::ask(const std::string& method, const std::string& target, const std::string& body) const {
  return ask_agent(state / "agent.sock", {method, "/v1/" + target, body});
}

SandboxStatus Agent::add(const Cgroup& cgroup, SandboxSettings settings) const {
  settings.cgroup = cgroup.path();
  return decode_json<SandboxStatus>(ask("POST", "sandboxes", encode_json(settings)));
}

Enrolled Agent::add(SandboxSettings settings) const {
  Cgroup cgroup = bed().make_cgroup();
  SandboxStatus status = add(cgroup, std::move(settings));
  return {std::move(cgroup), std::move(status)};
}

Enrolled Agent::add_web(std::string_view key, std::string_view rules, std::string_view rest) const {
  return add({.policy = web_policy(rules, rest), .secrets = {{"key", Secret(key)}}});
}

SandboxStatus Agent::update(const std::string& name, const SandboxSettings& change) const {
  return decode_json<SandboxStatus>(ask("PATCH", "sandboxes/" + name, encode_json(change)));
}

SandboxStatus Agent::remove(const std::string& name, bool force) const {
  return decode_json<SandboxStatus>(ask("DELETE", "sandboxes/" + name + (force ? "?force=true" : "")));
}

SandboxStatus Agent::show(const std::string& name) const {
  return decode_json<SandboxStatus>(ask("GET", "sandboxes/" + name));
}

NodeStatus Agent::status() const {
  return decode_json<NodeStatus>(ask("GET", "status"));
}

Cgroup Agent::worker_cgroup(const Enrolled& sandbox) const {
  return Cgroup::open(workers.path() / std::to_string(sandbox.status.id));
}

Endpoint Agent::listener_of(const Enrolled& sandbox, int type) const {
  const Descriptor map(::bpf_obj_get((state / "bpf/maps/sandboxes").c_str()));
  postern_sandbox record{};
  check(::bpf_map_lookup_elem(map.get(), &sandbox.status.id, &record), "read a sandbox's record");
  return at("127.0.0.1", type == SOCK_STREAM ? record.tcp4_port : record.udp4_port);
}

std::size_t Agent::entries_in(std::string_view map) const {
  const Descriptor file(check(::bpf_obj_get((state / "bpf/maps" / map).c_str()), "open the map {}", map));
  postern_rule_key key{};
  std::size_t count = 0;
  while (::bpf_map_get_next_key(file.get(), count == 0 ? nullptr : &key, &key) == 0) ++count;
  return count;
}

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace postern::test
