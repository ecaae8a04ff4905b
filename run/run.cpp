#include "run/run.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "agent/control/fingerprint_key.hpp"
#include "agent/manager/lifecycle/node.hpp"
#include "agent/manager/link/local_core.hpp"
#include "common/host/network_namespace.hpp"
#include "common/policy/loader/compile.hpp"
#include "common/text_encoding.hpp"
#include "evidence/advice/denial_summary.hpp"
#include "run/caller.hpp"
#include "run/changes.hpp"
#include "run/command.hpp"
#include "run/command_secrets.hpp"
#include "run/control.hpp"
#include "run/diagnosis.hpp"
#include "run/environment.hpp"
#include "run/held.hpp"
#include "run/kept_home.hpp"
#include "run/leases.hpp"
#include "run/policy_watch.hpp"
#include "run/project/approval.hpp"
#include "run/project/mirrors.hpp"
#include "run/project/records.hpp"
#include "run/publisher.hpp"
#include "run/recorded_command.hpp"
#include "run/run_directory.hpp"
#include "run/run_log.hpp"
#include "run/shared_log.hpp"
#include "run/workspace.hpp"
#include "run/workspace/ssh_remotes.hpp"

namespace postern {
namespace {

// Empty if there is none.
fs::path choose_workspace(const RunRequest& request, const User& user) {
  std::error_code error;
  fs::path workspace = fs::canonical(request.workspace.value_or("."), error);
  if (error || !fs::is_directory(workspace)) {
    throw Error("the workspace {} is not a directory", request.workspace.value_or(".").native());
  }
  if (request.workspace || !View::is_too_wide(workspace, user)) return workspace;
  spdlog::warn(
      "{} holds a whole home or a session's temporary files, so it is not the workspace unless --workspace "
      "names it; the command starts in its private home",
      workspace.native());
  return {};
}

// The user keeps none of their other groups, unless the workspace is writable only through one. Nothing if
// no group would help.
std::optional<std::vector<gid_t>> groups_for(const fs::path& workspace, const User& user) {
  struct stat info{};
  if (workspace.empty() || ::stat(workspace.c_str(), &info) != 0 || info.st_uid == user.uid ||
      (info.st_mode & S_IWOTH) != 0)
    return std::vector<gid_t>();
  if ((info.st_mode & S_IWGRP) != 0 && info.st_gid != 0 && user.is_member_of(info.st_gid))
    return std::vector{info.st_gid};
  return std::nullopt;
}

void warn_of_oddities(const RunRequest& request, const Policy& policy, const fs::path& workspace,
                      const User& user) {
  if (!groups_for(workspace, user)) {
    spdlog::warn(
        "the command runs as {0}, who cannot write to the workspace {1}: give it to {0}, or use sudo as its "
        "owner",
        user.name, workspace.native());
  }
  if (policy.mode == Mode::learn) spdlog::warn("LEARN MODE: the command can reach every public destination");
  for (const EgressRule& rule : policy.egress) {
    if (rule.protocol != Protocol::udp) continue;
    spdlog::warn("the rule {} is for UDP, which `run` does not relay: it allows nothing here", rule.name);
  }
  for (const fs::path& file : request.secret_files) {
    if (std::error_code error; fs::is_regular_file(file, error) && fs::hard_link_count(file, error) > 1) {
      spdlog::warn("{} has other names (hard links), which are not hidden from the sandbox", file.native());
    }
  }
}

// One that has come, and would have ended postern; or 0.
int ending_signal(const Signals& signals) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    const bool heeded = action.sa_handler != SIG_IGN && ::sigismember(&signals.earlier_mask(), signal) == 0;
    if (heeded && is_pending(signal)) return signal;
  }
  return 0;
}

// Each file that decides what a run may do, with what this run read from it.
std::map<fs::path, std::string> read_deciding_files(const RunRequest& request) {
  std::vector<PolicyFile> loaded = request.settings.other_policies.value_or(std::vector<PolicyFile>());
  loaded.push_back({request.settings.policy.value_or(""), request.settings.policy_source.value_or("")});
  loaded.insert(loaded.end(), request.ceilings.begin(), request.ceilings.end());
  std::map<fs::path, std::string> files;
  for (const fs::path& file : request.policy_files) {
    if (std::error_code error; !fs::is_regular_file(file, error)) continue;
    files[file] = read_file(file);
    for (const auto& [text, source] : loaded) {
      if (file == source && decode_text(files[file]) != text)
        throw Error("{} changed while it was read", file.native());
    }
  }
  if (request.approved_policy) files.insert(*request.approved_policy);
  return files;
}

// Returns the whole view.
View add_survey(workspace::Survey survey, ViewRequest wanted, const User& user, const Policy& policy,
                Launch& launch) {
  // Git stops looking for its folder where the mounts change.
  if (!survey.mounts.shown.empty()) launch.environment.emplace("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
  wanted.repositories = std::move(survey.mounts);
  View view(wanted, user);
  launch.view = view.steps();
  if (const std::string rewrites = workspace::https_rewrites(policy, survey.ssh_prefixes); !rewrites.empty())
    survey.home_files[".gitconfig"] += rewrites;
  for (const auto& [name, content] : survey.home_files) {
    if (view.is_private(user.home / name)) launch.home_files[user.home / name] = content;
  }
  for (const fs::path& folder : {user.home, fs::path("/tmp"), fs::path("/var/tmp")}) {
    if (view.is_private(folder)) launch.private_folders.push_back(folder);
  }
  return view;
}

// All but its view.
Launch launch_for(const RunRequest& request, const SandboxSettings& settings, const Policy& policy,
                  const User& user, const fs::path& workspace, const HomeTools& tools) {
  Launch launch{
      .accept_host_sockets =
          std::ranges::count(settings.accepted_risks.value_or(std::vector<Risk>{}), Risk::host_sockets) > 0,
      .uid = user.uid,
      .gid = user.gid,
      .directory = workspace.empty() ? user.home : workspace,
      .command = request.command,
      .environment =
          command_environment(user, policy, settings.secrets, request.environment, request.read_only, tools)};
  launch.environment.emplace("PWD", launch.directory);
  launch.groups = groups_for(workspace, user).value_or(std::vector<gid_t>());
  return launch;
}

AuditOptions audit_options_for(const RunRequest& request, const Policy& policy) {
  AuditOptions options{.keep_recent = !request.hold,
                       .fingerprint_key = own_fingerprint_key(!policy.credentials.empty())};
  if (request.audit_arguments) options.arguments = recorded_arguments(request);
  if (request.audit_mib != 0) options.sandbox_budget = std::uint64_t{request.audit_mib} << 20U;
  if (!request.signing_key) return options;
  if (!request.audit && request.audit_copy < 0)
    throw Error("--signing-key needs --audit, or there is nothing to sign");
  options.key = EvidenceKey::read_private(*request.signing_key);
  return options;
}

// Also masks them in the view, with the folder of run records.
std::vector<Descriptor> open_audit_files(const RunRequest& request, const User& user,
                                         AuditOptions& audit_options, ViewRequest& wanted) {
  std::vector<Descriptor> audit_files;
  if (request.audit) {
    audit_files.push_back(open_audit_file(*request.audit, user.gid));
    if (std::error_code error; fs::is_regular_file(path_of(audit_files[0].get()), error)) {
      wanted.masked.push_back(fs::read_symlink(path_of(audit_files[0].get())));
      if (!stream_named(*request.audit)) {
        audit_options.run_folder = {.log = wanted.masked.back(), .owner = user.uid, .readers = user.gid};
        audit_options.run_folder->make();
        wanted.masked.push_back(audit_options.run_folder->path());
      }
    }
  }
  if (request.audit_copy >= 0)
    audit_files.emplace_back(check(::fcntl(request.audit_copy, F_DUPFD_CLOEXEC, 3), "copy the audit log"));
  return audit_files;
}

Outcome confine_and_run(RunRequest& request, Signals& signals) {
  // All that can be wrong with the request is found before anything is made.
  const std::map<fs::path, std::string> policies = read_deciding_files(request);
  for (const auto& [file, content] : policies)
    require_unchanged_policy(file, content, request.accept_policy || project::is_approved(file, content));
  SandboxSettings settings;
  Policy policy;
  Compilation job = *compilation_for({}, request.settings, false);
  job.ceilings = request.ceilings;
  Compiled compiled = compile(job);
  const User user = User::for_sandbox(request.user);
  const fs::path workspace = request.hold ? fs::path() : choose_workspace(request, user);
  const auto home = request.home ? std::make_optional<KeptHome>(*request.home, user) : std::nullopt;
  std::vector<Descriptor> listeners = listen_for_publishing(request.published, compiled.policy);
  const WrittenPaths written(workspace, request.writable);
  const auto is_interrupted = [&] { return ending_signal(signals) != 0; };
  if (!fetch_secrets(request.secret_commands, compiled.policy, written, is_interrupted,
                     request.settings.secrets))
    return {.wait_status = ending_signal(signals)};
  apply_change(settings, policy, request.settings, std::move(compiled));
  const HomeTools tools = request.hold ? HomeTools() : find_home_tools(written, user, request.command.at(0));
  Launch launch = launch_for(request, settings, policy, user, workspace, tools);

  if (std::error_code error; request.signing_key && fs::is_regular_file(*request.signing_key, error))
    request.secret_files.push_back(*request.signing_key);
  ViewRequest wanted{workspace, request.read_only,   request.writable, request.secret_files,
                     {},        request.policy_files};
  AuditOptions audit_options = audit_options_for(request, policy);
  std::optional<project::KeptRecord> record;
  if (request.approved_policy && !request.audit) {
    request.audit = record.emplace(caller_account().uid).log();
    audit_options.key = record->key();
  }
  std::vector<Descriptor> audit_files = open_audit_files(request, user, audit_options, wanted);
  DenialSummary summary(policy, request.command);

  const RunDirectory directory;
  NodeSettings node_settings = directory.node_settings();
  RunLog log(node_settings, std::move(audit_files), audit_options,
             record ? std::optional(project::kRecordRotation) : std::nullopt);
  AuditLog& audit = log.audit();
  if (!request.quiet) audit.observe([&](const Subject&, const FlowEvent& event) { summary.take(event); });
  node_settings.proxy = request.proxy;
  for (const PolicyFile& ceiling : request.ceilings) node_settings.ceilings.push_back({ceiling});
  node_settings.synthetic = request.synthetic;
  if (!settings.name) settings.name = "run-" + directory.path().filename().native();
  wanted.trust_directory = trust_directory(node_settings, *settings.name);
  const std::vector<fs::path> logs = wanted.masked;
  wanted.masked.emplace_back(kRunsDirectory);
  wanted.masked.push_back(fs::path(kFingerprintKeyFile).parent_path());
  project::hide_approvals_and_records(wanted, user);
  Workspace files({user, launch.groups, directory.sandbox_cgroup(), logs, request.secret_files, policies},
                  View(wanted, user), settings.secrets);
  launch.staging = directory.path() / "staging";
  make_directory(launch.staging, 0700);
  prepare_standard_files(request.secret_files);

  Cgroup::make(directory.sandbox_cgroup().parent_path());
  const Cgroup cgroup = Cgroup::make(directory.sandbox_cgroup());
  const Descriptor network_namespace = make_network_namespace();
  settings.cgroup = cgroup.path();
  settings.network_namespace = path_of(network_namespace.get());

  EventLoop loop;
  std::optional<SharedLog> shared_log;
  if (request.audit) {
    shared_log.emplace(loop, audit.first_outlet());
    if (const fs::path pipe = shared_log->named_pipe(); !pipe.empty()) wanted.masked.push_back(pipe);
  }
  LocalCore core(loop, core_settings(node_settings));
  Node node(loop, node_settings, core, audit, compile_here);
  const RunLeases leases(node);
  // Only its holder changes a sandbox that is held, so its refusals offer no grant.
  std::optional<RunControl> control;
  if (request.hold) settings.labels["held"] = "true";
  if (!request.hold) control.emplace(node);
  settings.labels["user"] = printable(caller_account().name);
  std::string& program = settings.labels["program"];  // a holder has set it
  program = recorded_program(request.hold ? program : request.command.at(0), request);
  std::shared_ptr<Sandbox> added;
  const auto add = [&]() -> Async<> { added = co_await node.add(settings); };
  if (!run_to_end(loop, make_change(node.facilities(), add(), is_interrupted)))
    return {.wait_status = ending_signal(signals)};
  Sandbox& sandbox = *added;
  if (!audit.failure().empty()) throw Error("the command is not started, as it would be off the record");
  workspace::Survey survey = files.take_survey();
  if (request.approved_policy) survey.home_files.merge(project::mirror_settings(*settings.policy));
  wanted.tools = tools;
  const View view = add_survey(std::move(survey), wanted, user, policy, launch);
  if (home) home->install(launch);
  warn_of_oddities(request, policy, workspace, user);
  written.remember(user);

  Outcome outcome{.wait_status = ending_signal(signals)};
  if (request.hold) {
    Held held{node.facilities(), sandbox, cgroup, launch, network_namespace};
    request.hold(held);
  } else if (outcome.wait_status == 0) {
    const SecretRefresher refresher(loop, request.secret_commands, written, added);
    const Publisher publisher(loop, sandbox, cgroup, network_namespace, std::move(listeners));
    control->admit_changes(view, launch.environment);
    outcome = run_command(loop, signals, launch, cgroup, network_namespace,
                          shared_log ? shared_log->replace_standard_files() : StandardFiles());
    if (shared_log) shared_log->take_last_output();
  }
  if (outcome.exec_error != 0) {
    spdlog::error("{}", explain_exec_failure(request.command[0], outcome.exec_error, view, user,
                                             launch.directory, launch.environment.at("PATH")));
  }
  run_to_end(loop, node.remove(added, false));
  run_to_end(loop, node.settle(kWorkerTimeout));
  if (control) run_to_end(loop, control->await_watchers());
  if (shared_log)
    shared_log->await_reader([&] { return WIFSIGNALED(outcome.wait_status) || ending_signal(signals) != 0; });
  summary.print();
  if (!request.quiet && !outcome.lost.empty())
    spdlog::info("these were in the private home or temporary folders, and are gone: {}", outcome.lost);
  if (record && !request.quiet)
    spdlog::info("to check this run's signed record: {}", record->verify_command());
  return outcome;
}

}  // namespace

int run_sandboxed(RunRequest request) {
  // From here no signal but SIGKILL can end postern before it has cleaned up.
  Signals signals(every_signal());
  ::signal(SIGCHLD, SIG_DFL);
  // Its memory holds the secrets.
  ::prctl(PR_SET_DUMPABLE, 0);
  const int status = confine_and_run(request, signals).wait_status;
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  suffer(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace postern
