#include "agent/cli/arguments.hpp"

#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>

#include "agent/cli/cluster_commands.hpp"
#include "agent/cli/demo.hpp"
#include "agent/cli/doctor.hpp"
#include "agent/cli/flags.hpp"
#include "agent/cli/sandbox_commands.hpp"
#include "agent/control/agent.hpp"
#include "agent/policy/check.hpp"
#include "agent/policy/yaml_reader.hpp"
#include "agent/run/run.hpp"
#include "agent/version.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

constexpr int kUsage = 2;

using Text = std::optional<std::string>;
using Texts = std::vector<std::string>;

CLI::Option* once(CLI::App* command, const char* flag, const char* kind, Text& value, const char* help) {
  return command
      ->add_option_function<std::string>(
          flag, [&value](const std::string& text) { value = text; }, help)
      ->type_name(kind);
}

void repeated(CLI::App* command, const char* flag, const char* kind, Texts& values, const char* help) {
  command->add_option_function<std::string>(
             flag, [](const std::string&) {}, help)
      ->each([&values](const std::string& text) { values.push_back(text); })
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name(std::string(kind) + " ...");
}

void require_root(std::string_view command) {
  if (::geteuid() != 0) throw Error("`postern {}` needs root, to load kernel programs: use sudo", command);
}

class Grammar {
 public:
  Grammar(Texts words, char** argv, const ClusterCommands* cluster)
      : argv_(argv), cluster_(cluster), command_(std::move(words)) {
    app_.set_version_flag("--version", "postern " + std::string(kVersion));
    app_.require_subcommand(1);
    add_run();
    add_agent();
    add_sandbox();
    add_policy();
    add_cluster();
    client(&app_, "status", "Say whether the agent and its sandboxes are healthy",
           [this] { return agent().status(); });
    client(&app_, "doctor", "Say what this machine lacks, and how to mend it",
           [this] { return run_doctor(agent().socket, json_); });
    command(&app_, "demo", "Show the main job against a local origin", [] {
      require_root("demo");
      return run_demo();
    });
  }

  CLI::App& app() { return app_; }
  int act() const { return action_(); }

 private:
  CLI::App* command(CLI::App* parent, const char* name, const char* help, std::function<int()> action) {
    return parent->add_subcommand(name, help)->callback([this, action = std::move(action)] {
      action_ = action;
    });
  }

  CLI::App* client(CLI::App* parent, const char* name, const char* help, std::function<int()> action) {
    CLI::App* added = command(parent, name, help, std::move(action));
    add_agent_location(added);
    added->add_flag("--json", json_, "Print JSON");
    return added;
  }

  void add_agent_location(CLI::App* command) {
    once(command, "--settings", "FILE", settings_file_,
         "The agent's settings (default: /etc/postern/agent.yaml)");
    once(command, "--state-dir", "DIR", state_directory_, "The agent's state (default: /run/postern)");
    once(command, "--socket", "PATH", socket_, "The control socket (default: agent.sock in its state)")
        ->envname("POSTERN_SOCKET");
  }

  AgentSettings agent_settings() const {
    AgentSettings settings = read_agent_settings(settings_file_);
    if (state_directory_) settings.node.state_directory = *state_directory_;
    if (socket_) settings.socket = *socket_;
    return settings;
  }

  AgentCommands agent() const { return {socket_ ? fs::path(*socket_) : socket_of(agent_settings()), json_}; }

  const ClusterCommands& cluster() const {
    if (cluster_ == nullptr) hand_over(argv_);
    return *cluster_;
  }

  void add_network_flags(CLI::App* command) {
    repeated(command, "--upstream-ca", "FILE", flags_.upstream_authorities,
             "Also trust these CAs for origins");
    repeated(command, "--resolver", "ADDR[:PORT]", flags_.resolvers, "Resolve allowed names here");
    repeated(command, "--allow-addresses", "CIDR", flags_.allow_addresses,
             "Let allowed names resolve to this private range");
    repeated(command, "--limit", "NAME=N", flags_.limits, "Change a limit, such as connections");
    repeated(command, "--accept-risk", "NAME", flags_.accepted_risks,
             "Go ahead in spite of a way out that cannot be closed");
  }

  void add_proxy_flags(CLI::App* command) {
    once(command, "--proxy", "URL", proxy_.url, "Dial through this CONNECT proxy");
    once(command, "--proxy-login", "env:VAR|file:PATH", proxy_.login, "Where the proxy's USER:PASSWORD is");
    repeated(command, "--proxy-except", "HOST|CIDR", proxy_.exceptions, "Dial this directly");
    repeated(command, "--proxy-ca", "FILE", proxy_.authorities, "Trust the proxy's CA");
  }

  CLI::Option* add_policy_flags(CLI::App* command) {
    CLI::Option* policy = once(command, "--policy", "FILE", flags_.policy, "The EgressPolicy");
    repeated(command, "--secret", "NAME=env:VAR|NAME=file:PATH", flags_.secrets,
             "A secret that the policy names");
    repeated(command, "--set", "NAME=VALUE", flags_.parameters, "A parameter of the policy");
    once(command, "--run-id", "ID", flags_.run_id, "Put this on every audit record");
    add_network_flags(command);
    return policy;
  }

  void add_run() {
    CLI::App* run =
        command(&app_, "run", "Run a command in a sandbox: postern run --policy FILE -- COMMAND...", [this] {
          if (command_.empty()) throw Error("name the command to run after --");
          require_root("run");
          ReadFlags read = read_flags(flags_);
          RunRequest request{
              .settings = std::move(read.settings),
              .secret_files = std::move(read.secret_files),
              .policy_files = {flags_.upstream_authorities.begin(), flags_.upstream_authorities.end()},
              .workspace = workspace_,
              .read_only = {read_only_.begin(), read_only_.end()},
              .writable = {writable_.begin(), writable_.end()},
              .environment = environment_,
              .audit = audit_,
              .command = command_};
          std::erase(request.policy_files, "none");
          request.policy_files.emplace_back(*flags_.policy);
          request.proxy = read_proxy_flags(proxy_);
          std::ranges::copy(request.proxy.secret_files(), std::back_inserter(request.secret_files));
          std::ranges::copy(proxy_.authorities, std::back_inserter(request.policy_files));
          return run_sandboxed(std::move(request));
        });
    add_policy_flags(run)->required();
    add_proxy_flags(run);
    once(run, "--workspace", "DIR", workspace_, "The writable working directory (default: the current one)");
    repeated(run, "--ro", "PATH", read_only_, "Share this, read-only");
    repeated(run, "--rw", "PATH", writable_, "Share this, writable");
    repeated(run, "--env", "NAME[=VALUE]", environment_, "Pass this variable on, or set it");
    once(run, "--audit", "FILE", audit_, "Append audit records here");
    once(run, "--name", "NAME", flags_.name, "The sandbox's name in audit records");
  }

  void add_agent() {
    CLI::App* agent = command(&app_, "agent", "Run the node's daemon", [this] {
      require_root("agent");
      AgentSettings settings = agent_settings();
      const OpenFront front = settings.kubernetes ? cluster().open_front : nullptr;
      const SandboxSettings given = read_flags(flags_).settings;
      NodeSettings& node = settings.node;
      if (audit_) settings.audit = *audit_;
      if (worker_cgroup_) node.worker_cgroup = *worker_cgroup_;
      node.upstream_authorities = given.upstream_authorities.value_or(node.upstream_authorities);
      node.resolvers = given.resolvers.value_or(node.resolvers);
      node.allow_addresses = given.allow_addresses.value_or(node.allow_addresses);
      node.accepted_risks = given.accepted_risks.value_or(node.accepted_risks);
      node.limits = with_values(node.limits, given.limits);
      node.proxy = read_proxy_flags(proxy_, std::move(node.proxy));
      run_agent(std::move(settings), std::chrono::seconds(lock_wait_), front);
      return 0;
    });
    add_agent_location(agent);
    add_network_flags(agent);
    add_proxy_flags(agent);
    once(agent, "--audit", "FILE", audit_, "Append audit records here, as well as to standard output");
    once(agent, "--worker-cgroup", "PATH", worker_cgroup_, "Keep workers below this cgroup");
    agent->add_option("--lock-wait", lock_wait_,
                      "Wait this many seconds for an earlier agent to leave (default: 10)");
  }

  void add_sandbox() {
    CLI::App* sandbox = app_.add_subcommand("sandbox", "Manage the agent's sandboxes")->require_subcommand(1);
    const auto named = [&](const char* name, const char* help, std::function<int()> action) {
      CLI::App* added = client(sandbox, name, help, std::move(action));
      added->add_option("sandbox", subject_, "Its name or ID")->required();
      return added;
    };
    const auto add_namespace_flag = [&](CLI::App* command) {
      once(command, "--netns", "PATH", flags_.network_namespace,
           "Its network namespace (default: that of its processes, else the agent's)");
    };

    CLI::App* add = client(sandbox, "add", "Make a sandbox of a cgroup",
                           [this] { return agent().add(read_flags(flags_).settings); });
    once(add, "--cgroup", "PATH", flags_.cgroup, "Its directory, or its name as in /proc/PID/cgroup")
        ->required();
    once(add, "--name", "NAME", flags_.name, "The sandbox's name (default: the cgroup's)");
    add_policy_flags(add)->required();
    add_namespace_flag(add);

    client(sandbox, "list", "List the sandboxes", [this] { return agent().list(); });
    named("show", "Describe a sandbox", [this] { return agent().show(subject_); });
    CLI::App* update =
        client(sandbox, "update", "Change a sandbox's policy, secrets or settings, at once", [this] {
          if (subject_.empty() != pod_.has_value()) throw Error("name one sandbox, or pass --pod");
          return pod_ ? update_pod(agent(), *pod_, flags_)
                      : agent().update(subject_, read_flags(flags_).settings);
        });
    update->add_option("sandbox", subject_, "Its name or ID");
    once(update, "--pod", "NS/NAME", pod_, "Bind this pod; --policy is then the name of an EgressPolicy");
    add_policy_flags(update);
    add_namespace_flag(update);
    named("remove", "Close a sandbox, and let go of its cgroup once that is empty", [this] {
      return agent().remove(subject_, force_);
    })->add_flag("--force", force_, "Let go now: its processes get the network back");

    CLI::App* replace =
        client(sandbox, "replace-worker", "Start a new worker; the old one finishes its flows", [this] {
          if (subject_.empty() != all_) throw Error("name one sandbox, or pass --all");
          return agent().replace_workers(subject_, force_);
        });
    replace->add_option("sandbox", subject_, "Its name or ID");
    replace->add_flag("--all", all_, "For every sandbox");
    replace->add_flag("--force", force_, "Cut the flows of a worker that is still finishing from last time");
  }

  void add_policy() {
    CLI::App* policy = app_.add_subcommand("policy", "Work with policy files")->require_subcommand(1);
    CLI::App* check = command(policy, "check", "Say whether a policy is valid, and what it needs", [this] {
      return check_policy(subject_, read_assignments(flags_.parameters, "--set"), json_);
    });
    check->add_option("file", subject_, "The EgressPolicy")->required();
    repeated(check, "--set", "NAME=VALUE", flags_.parameters, "A parameter of the policy");
    check->add_flag("--json", json_, "Print JSON");
  }

  void add_cluster() {
    CLI::App* manifest =
        command(&app_, "manifest", "Make sandboxes of the pods in a manifest, from stdin to stdout",
                [this] { return print_manifest(flags_, manifest_); });
    once(manifest, "--policy", "FILE", flags_.policy, "The EgressPolicy")->required();
    repeated(manifest, "--set", "NAME=VALUE", flags_.parameters, "A parameter of the policy");
    once(manifest, "--secret-ref", "NAME", manifest_.secret,
         "The Secret with its credentials (default: the policy's name)");
    repeated(manifest, "--switch-to", "FILE", manifest_.switch_to,
             "An EgressPolicy that the pod may be bound to later");
    once(manifest, "--mount-path", "DIR", manifest_.mount_path,
         "Where containers see the volume (default: /var/run/postern)");
    client(&app_, "coverage",
           "Say what the kernel enforces on each of this node's pods that should be a sandbox", [this] {
             require_root("coverage");
             const ClusterCommands& commands = cluster();
             return commands.coverage(agent_settings(), json_);
           });
  }

  char** argv_;
  const ClusterCommands* cluster_;
  CLI::App app_{
      "Egress control for sandboxes: they use credentials that they cannot read, and reach nothing else.",
      "postern"};
  std::function<int()> action_;
  SandboxFlags flags_;
  ManifestFlags manifest_;
  ProxyFlags proxy_;
  Texts command_, read_only_, writable_, environment_;
  Text workspace_, audit_, settings_file_, state_directory_, socket_, worker_cgroup_, pod_;
  std::string subject_;
  unsigned lock_wait_ = 10;
  bool json_ = false;
  bool force_ = false;
  bool all_ = false;
};

// Each of run's flags takes one value, so its command begins after "--", or at the first other word.
std::pair<int, Texts> split_off_command(int argc, char** argv) {
  int at = 2;
  for (; at < argc && argv[at][0] == '-' && argv[at] != std::string_view("--"); ++at) {
    const std::string_view flag = argv[at];
    const bool has_value = at + 1 < argc && argv[at + 1] != std::string_view("--");
    if (has_value && flag.find('=') == std::string_view::npos && flag != "--help" && flag != "-h") ++at;
  }
  // In `--ro A B -- command`, B is a slip, not the command.
  if (at > 3 && at + 1 < argc && argv[at] != std::string_view("--") &&
      argv[at + 1] == std::string_view("--")) {
    const std::string_view flag = argv[at - 2];
    if (flag == "--ro" || flag == "--rw" || flag == "--env" || flag == "--secret" || flag == "--set") ++at;
  }
  const int first = at < argc && argv[at] == std::string_view("--") ? at + 1 : at;
  return {at, {argv + first, argv + argc}};
}

}  // namespace

int dispatch(int argc, char** argv, const ClusterCommands* cluster) {
  const bool is_run = argc > 1 && argv[1] == std::string_view("run");
  auto [count, command] = is_run ? split_off_command(argc, argv) : std::pair(argc, Texts{});
  Grammar grammar(std::move(command), argv, cluster);
  try {
    grammar.app().parse(count, argv);
    return grammar.act();
  } catch (const CLI::Success& request) {
    return grammar.app().exit(request);
  } catch (const CLI::ParseError& error) {
    if (argc == 1) fmt::print(stderr, "{}", grammar.app().help());
    // The library would rather say what is missing than which word it did not know.
    const Texts unknown = grammar.app().remaining(true);
    spdlog::error("{}; see --help", unknown.empty()
                                        ? std::string(error.what())
                                        : fmt::format("{} is not expected here", quote(unknown[0])));
    return is_run ? kOwnFailure : kUsage;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return is_run ? kOwnFailure : 1;
  }
}

}  // namespace postern
