#include "cli/cluster_commands.hpp"

#include "agent/control/client.hpp"
#include "agent/manager/lifecycle/status.hpp"
#include "common/host/child.hpp"
#include "common/json_codec.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/url/url.hpp"
#include "sdk/manifest/manifest.hpp"

namespace postern {

void hand_over(char** argv) {
  const fs::path program = own_program("postern-kubernetes");
  ::execv(program.c_str(), argv);
  throw Error("cannot start {}, which belongs beside postern: {}", program.native(), describe_errno(errno));
}

int print_manifest(const SandboxFlags& flags, const ManifestFlags& more) {
  const std::string policy = read_policy_text(*more.policy);
  kubernetes::ManifestRequest request{.policy = summarize_policy(policy, *more.policy, {}),
                                      .parameters = read_assignments(flags.parameters, "--set"),
                                      .secret = more.secret,
                                      .runtime_class = more.runtime_class,
                                      .keep_seccomp = more.keep_seccomp,
                                      .allow = more.allow,
                                      .unlabelled = more.unlabelled,
                                      .skip = more.skip};
  if (more.mount_path) request.mount_path = *more.mount_path;
  for (const std::string& file : more.switch_to)
    request.switch_to.push_back(summarize_policy(read_policy_text(file), file, {}));

  // The pod must be able to start on its first policy. Other values may be meant for later ones.
  Parameters first = request.parameters;
  std::erase_if(first, [&](const auto& given) {
    const auto declares = [&](const PolicySummary& summary) {
      return std::ranges::count(summary.parameters, given.first, &ParameterSummary::name) > 0;
    };
    return !declares(request.policy) && std::ranges::any_of(request.switch_to, declares);
  });
  load_policy(policy, *more.policy, first);

  if (::isatty(STDIN_FILENO) != 0)
    throw Error("give the manifest on standard input: postern manifest ... < FILE");
  const std::string manifest = kubernetes::add_sandboxes(read_yaml_file("/dev/stdin", "manifest"), request);
  check(write_all(STDOUT_FILENO, manifest) ? 0 : -1, "write the manifest");
  return 0;
}

int update_pod(const AgentCommands& agent, const std::string& pod, const SandboxFlags& flags) {
  const std::vector<std::string_view> parts = split(pod, "/");
  if (parts.size() != 2) throw Error("--pod takes NAMESPACE/NAME, not {}", quote(pod));
  if (flags.policies.size() > 1) throw Error("a pod takes one EgressPolicy: give --policy once");
  SandboxFlags rest = flags;
  rest.policies.clear();
  SandboxSettings change = read_flags(rest).settings;
  if (!flags.policies.empty()) change.policy = flags.policies[0];
  const std::string target =
      fmt::format("/v1/pods/{}/{}", percent_encode(parts[0]), percent_encode(parts[1]));
  const auto status =
      decode_json<SandboxStatus>(ask_agent(agent.socket, {"PATCH", target, encode_json(change)}));
  return agent.show(status.name);
}

}  // namespace postern
