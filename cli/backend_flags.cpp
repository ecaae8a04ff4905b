#include "cli/backend_flags.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "agent/core/files/audit_file.hpp"
#include "common/host/process.hpp"
#include "common/words.hpp"
#include "run/caller.hpp"
#include "sdk/backends/list.hpp"

namespace postern {
namespace {

// A command's output and postern's answers are printed there, and could pose as records or overwrite them.
void require_separate_log(const std::string& log) {
  const auto identity = [](const fs::path& path) {
    struct stat info{};
    const bool keeps = ::stat(path.c_str(), &info) == 0 && !S_ISCHR(info.st_mode);
    return keeps ? std::optional(std::pair(info.st_dev, info.st_ino)) : std::nullopt;
  };
  const auto file = identity(log);
  if (stream_named(log) ||
      (file && (file == identity(path_of(STDOUT_FILENO)) || file == identity(path_of(STDERR_FILENO)))))
    throw UsageError("--audit needs a file of its own, and not standard output or standard error");
}

// "a, b or c"
std::string backend_names() {
  std::string names;
  for (const harness::Backend* backend : harness::all_backends()) {
    for (const std::string_view name : {backend->name, backend->variant})
      names.append(names.empty() || name.empty() ? "" : ", ").append(name);
  }
  return names.replace(names.rfind(", "), 2, " or ");
}

const harness::Backend& backend_for(const BackendFlags& flags) {
  const auto all = harness::all_backends();
  const auto has_flags = [&](const harness::Backend* backend) {
    return std::ranges::any_of(backend->flags,
                               [&](const auto& flag) { return flags.values.at(flag.name).has_value(); });
  };
  const auto found = std::ranges::find_if(all, [&](const harness::Backend* backend) {
    if (!flags.name) return has_flags(backend) && !backend->is_hosted;
    return flags.name == backend->name || (!backend->variant.empty() && flags.name == backend->variant);
  });
  if (found == all.end() && flags.name)
    throw UsageError("--backend takes {}, not {}", backend_names(), quote(*flags.name));
  const harness::Backend* chosen = found == all.end() ? all.front() : *found;
  for (const harness::Backend* other : all) {
    if (other != chosen && has_flags(other))
      throw UsageError("the flags about {} do not go with --backend {}", other->flags_subject, chosen->name);
  }
  return *chosen;
}

}  // namespace

void add_backend_flags(const Command& command, BackendFlags& flags) {
  command.once("--backend", "NAME", flags.name, backend_names().c_str());
  command.repeated("--ro", "PATH", flags.read_only, "Share this, read-only");
  command.once("--audit", "FILE", flags.audit, "Append audit records here too");
  command.once("--signing-key", "FILE", flags.signing_key,
               "Sign checkpoints and the run record with this key");
  add_network_flags(command, flags.network);
  add_proxy_flags(command, flags.proxy);
  for (const harness::Backend* backend : harness::all_backends()) {
    for (const auto& [name, kind, help] : backend->flags) command.once(name, kind, flags.values[name], help);
  }
  command.once("--image", "IMAGE", flags.image, "The pod's image");
  command.number("--start-limit", flags.start_limit, "Wait this many seconds for the pod (default: 300)");
}

void complete_spec(SandboxSpec& spec, const BackendFlags& flags) {
  spec.image = flags.image.value_or(spec.image);
  if (flags.signing_key) spec.hidden.push_back(fs::absolute(*flags.signing_key));
  for (auto& [name, source] : spec.secrets) {
    if (source.kind != SecretSource::Kind::variable || std::getenv(source.text.c_str()) != nullptr) continue;
    if (const Text value = caller_account().variable(source.text)) source = {.text = *value};
  }
}

ChosenBackend::ChosenBackend(const BackendFlags& flags) : backend_(&backend_for(flags)) {
  const SandboxFlags& network = flags.network;
  const bool has_run_flags = flags.audit || flags.signing_key || flags.proxy.url || flags.proxy.resolves ||
                             !flags.read_only.empty() || !network.upstream_authorities.empty() ||
                             !network.resolvers.empty() || !network.allow_addresses.empty() ||
                             !network.limits.empty() || !network.accepted_risks.empty();
  if (has_run_flags && !backend_->run_flags_refusal.empty())
    throw UsageError("{}", backend_->run_flags_refusal);
  if (flags.audit) require_separate_log(*flags.audit);
  options_ = backend_->read_options(
      {.name = flags.name.value_or(""),
       .run_flags = {"", flags.read_only, flags.audit.value_or(""), flags.signing_key.value_or(""),
                     network.upstream_authorities, network.resolvers, network.allow_addresses, network.limits,
                     network.accepted_risks, flags.proxy.url.value_or(""), flags.proxy.login.value_or(""),
                     flags.proxy.exceptions, flags.proxy.authorities, flags.proxy.resolves},
       .values = flags.values,
       .start_limit = std::chrono::seconds(flags.start_limit),
       .variable = [](const std::string& name) { return caller_account().variable(name); }});
}

void ChosenBackend::require_rights(Tier tier, std::string_view command) const {
  if (backend_->at(tier).needs_root) require_root(command);
}

std::unique_ptr<Driver> ChosenBackend::make_driver() const {
  return harness::make_driver(*backend_, own_executable(), options_);
}

}  // namespace postern
