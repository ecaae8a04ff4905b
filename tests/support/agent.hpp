// A real agent with a state of its own, and sandboxes in it.
#pragma once

#include <memory>
#include <string>

#include "agent/manager/lifecycle/status.hpp"
#include "tests/support/audit_records.hpp"
#include "tests/support/origins.hpp"

namespace postern::test {

// Injects the secret "key" at api.test, and passes pass.test.
constexpr std::string_view kWebRules =
    "credentials: [{name: model, secret: key, env: API_KEY}], egress: ["
    "{name: api, hosts: [api.test], inject: [{credential: model, header: x-api-key}]}, {name: pass, hosts: "
    "[pass.test]}";

constexpr const char* kWebKey = "key-of-the-test";

// kWebRules, with more egress rules, and more of the spec.
std::string web_policy(std::string_view rules = "", std::string_view rest = "");
// Allows the echo server at kOrigin, by address.
std::string echo_rule(std::uint16_t port = kEcho, std::string_view protocol = "tcp");

struct Enrolled {
  Cgroup cgroup;
  SandboxStatus status;

  const std::string& name() const { return status.name; }
  std::string authority() const { return read_file(status.trust_directory / "ca.pem"); }
  rig::Wire dial_api() const { return dial_tls(cgroup, "api.test", authority()); }
  rig::Wire dial_passed() const { return dial_tls(cgroup, "pass.test", origins().authority.certificate); }
  // The key with which a request on this connection, or a new one, reaches the origin.
  static std::string key_seen(rig::Wire& wire);
  std::string key_seen() const;
};

class Agent {
 public:
  // It starts at once. `flags` go beside those for the origins.
  explicit Agent(Words flags = {});
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  // Also ends its workers and its enforcement.
  ~Agent();

  // The command that starts another like it.
  Command command() const;
  void start();
  Result stop(int signal);
  Process& process() { return *process_; }
  pid_t manager() const { return child_named(process_->pid(), "postern-manager"); }

  Result cli(const Words& words, const Words& environment = {}) const;
  // These use the API, and throw Error with the agent's message.
  SandboxStatus add(const Cgroup& cgroup, SandboxSettings settings) const;
  Enrolled add(SandboxSettings settings) const;
  Enrolled add_web(std::string_view key, std::string_view rules = "", std::string_view rest = "") const;
  SandboxStatus update(const std::string& name, const SandboxSettings& change) const;
  SandboxStatus remove(const std::string& name, bool force = false) const;
  SandboxStatus show(const std::string& name) const;
  NodeStatus status() const;

  Cgroup worker_cgroup(const Enrolled& sandbox) const;
  fs::path links_of(const Enrolled& sandbox) const {
    return state / "bpf/links" / std::to_string(sandbox.status.id);
  }
  fs::path files_of(const Enrolled& sandbox) const {
    return state / "private/sandboxes" / std::to_string(sandbox.status.id);
  }
  // The worker's listeners, as the kernel's record has them.
  Endpoint listener_of(const Enrolled& sandbox, int type) const;
  std::size_t entries_in(std::string_view map) const;

  fs::path program = bed().postern;
  const fs::path state = bed().make_folder() / "state";
  const fs::path audit = bed().make_folder() / "audit.jsonl";
  const Cgroup workers = bed().make_cgroup();

 private:
  std::string ask(const std::string& method, const std::string& target, const std::string& body = "") const;

  Words flags_;
  std::unique_ptr<Process> process_;
};

// The message of the Error that `action` throws; empty if it throws none.
std::string refusal_of(const std::function<void()>& action);

}  // namespace postern::test
