#include "agent/container/steps.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/container/engine.hpp"
#include "agent/container/runc.hpp"
#include "agent/container/seccomp.hpp"
#include "agent/container/spec.hpp"
#include "agent/control/agent_settings.hpp"
#include "agent/control/client.hpp"
#include "agent/manager/lifecycle/resolver.hpp"
#include "common/host/cgroup.hpp"
#include "common/host/network_namespace.hpp"
#include "common/json_codec.hpp"
#include "common/policy/credential_secrets.hpp"
#include "common/policy/loader/loader.hpp"
#include "common/url/url.hpp"
#include "common/words.hpp"

namespace postern::container {
namespace {

// In the bundle, which the engine removes.
constexpr const char* kTrustFolder = "postern-trust";
constexpr const char* kVariablesFile = "postern-variables.json";

struct Grant {
  SandboxSettings settings;
  Environment environment;
};

boost::json::object read_object(const fs::path& file) {
  return parse_json(read_file(file)).as_object();
}

std::string sandbox_name(const Invocation& invocation) {
  return "container-" + invocation.id.substr(0, 12);
}

Grant read_grant(const std::string& name) {
  const fs::path folder = fs::path(kDefaultSettingsFile).parent_path();
  const fs::path file = folder / "policies" / (name + ".yaml");
  SandboxSettings settings{.policy = read_policy_text(file), .policy_source = file};
  const Policy policy = load_policy(*settings.policy, file.native(), {});
  const fs::path secrets = folder / "secrets" / name;
  for (const Credential& credential : policy.credentials) {
    for (const std::string& secret : secrets_of(credential)) {
      const fs::path path = secrets / secret;
      if (!fs::exists(path)) throw Error("the policy {} needs a secret: put it in {}", name, path.native());
      settings.secrets[secret] = read_secret_file(secret, path);
      if (const auto followed = followable_file(path))
        require_private(settings.secret_files[secret] = *followed);
    }
  }
  return {std::move(settings), sandbox_environment(policy, kTrustMount)};
}

void require_holdable(const boost::json::object& process, const AgentSettings& agent) {
  if (std::ranges::count(agent.node.accepted_risks, Risk::privileged) == 0) require_unprivileged(process);
}

fs::path cgroup_of(pid_t init) {
  if (const fs::path name = cgroup_name_in(read_file(fmt::format("/proc/{}/cgroup", init))); !name.empty()) {
    const Cgroup cgroup = Cgroup::open(Cgroup::locate(name));
    if (cgroup.processes(2) == std::vector{init}) return cgroup.path();
  }
  throw Error("the container has no cgroup of its own in the version 2 hierarchy");
}

// A neighbour could be reached by an abstract Unix socket, which no cgroup program sees.
fs::path network_of(pid_t init) {
  const std::string own = std::to_string(init);
  fs::path path = fs::path("/proc") / own / "ns/net";
  const std::uint64_t number = namespace_number(path);
  for (const std::string& other : list_directory("/proc")) {
    if (other == own || !parse_decimal(other) ||
        namespace_number(fs::path("/proc") / other / "ns/net") != number)
      continue;
    throw Error(
        "the container shares its network namespace with process {}, and so has a way out: give it a network "
        "of its own",
        other);
  }
  return path;
}

}  // namespace

void before_create(const Invocation& invocation) {
  const fs::path bundle = fs::canonical(invocation.bundle);
  boost::json::object spec = read_object(bundle / "config.json");
  const std::string name = policy_name(spec);
  require_operators_annotation(bundle, invocation.id);
  const AgentSettings agent = read_agent_settings(std::nullopt);
  const boost::json::value node = parse_json(ask_agent(socket_of(agent), {"GET", "/v1/status"}));
  require_holdable(spec.at("process").as_object(), agent);
  require_own_namespaces(spec);
  const Environment environment = read_grant(name).environment;

  edit_process(spec.at("process").as_object(), environment);
  edit_mounts(spec, bundle / kTrustFolder);
  if (!node.at("familyGuard").as_bool()) narrow_seccomp(spec);
  make_directory(bundle / kTrustFolder, 0755);
  replace_file(bundle / kVariablesFile, encode_json(environment), 0600);
  replace_file(bundle / "config.json", boost::json::serialize(spec), 0600);
}

void before_start(const Invocation& invocation) {
  const State state = state_of(invocation);
  if (state.status != "created") throw Error("cannot start a container that is {}", state.status);
  const boost::json::object spec = read_object(state.bundle / "config.json");
  auto [settings, environment] = read_grant(policy_name(spec));
  if (environment != decode_json<Environment>(read_file(state.bundle / kVariablesFile)))
    throw Error(
        "the policy's variables have changed since the container was created: stop it, and start it again");
  settings.name = sandbox_name(invocation);
  settings.cgroup = cgroup_of(state.pid);
  settings.network_namespace = network_of(state.pid);
  // The engine does not tell the runtime who asked for the container.
  settings.labels = {{"init", std::to_string(state.pid)},
                     {"program", std::string(spec.at("process").at("args").at(0).as_string())}};
  // So the engine's names resolve, and its networks' limits hold.
  settings.dial_from_sandbox = true;
  if (const fs::path file = resolver_file(spec); !file.empty())
    settings.resolvers = parse_resolver_files(read_file(file), "").servers;

  remove_sandbox(invocation);
  const AgentSettings agent = read_agent_settings(std::nullopt);
  ask_agent(socket_of(agent), {"POST", "/v1/sandboxes", encode_json(settings)});
  // Not the folder in the reply: that comes from an unprivileged process, and root reads it.
  const fs::path trust = trust_directory(agent.node, *settings.name);
  for (const char* file : {"ca.pem", "ca-bundle.pem", "truststore.p12"})
    replace_file(state.bundle / kTrustFolder / file, read_file(trust / file), 0644);
}

void before_exec(const Invocation& invocation) {
  if (invocation.process.empty()) throw Error("exec needs --process");
  const State state = state_of(invocation);
  // One that is only created is not enrolled yet.
  if (state.status != "running" && state.status != "paused")
    throw Error("cannot exec in a container that is {}", state.status);
  boost::json::object process = read_object(invocation.process);
  require_holdable(process, read_agent_settings(std::nullopt));
  edit_process(process, decode_json<Environment>(read_file(state.bundle / kVariablesFile)));
  replace_file(invocation.process, boost::json::serialize(process), 0600);
}

void remove_sandbox(const Invocation& invocation) {
  try {
    ask_agent(socket_of(read_agent_settings(std::nullopt)),
              {"DELETE", "/v1/sandboxes/" + percent_encode(sandbox_name(invocation))});
  } catch (const std::exception& error) {
    spdlog::debug("{}", error.what());
  }
}

}  // namespace postern::container
