// Keeps a sandbox's credentials current between the steps of its life: leases, and secrets from files.
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "agent/manager/lifecycle/orders.hpp"
#include "agent/manager/lifecycle/sandbox.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

// Some programs save a file by removing it, or emptying it, and writing it again.
constexpr std::chrono::seconds kGraceForSaving{5};

}  // namespace

Async<bool> Sandbox::await_leases(const Turn& turn, const Record& next, GivesWay gives_way) {
  const std::vector<Order> orders = orders_for(next, node_.settings);
  if (orders.empty() || node_.ledger.prepare(subject_of(next), orders)) co_return false;
  spdlog::debug("sandbox {}: a change waits for its credentials to be minted", *next.settings.name);
  const auto is_minted = [&] { return !node_.ledger.is_preparing(record_.id, orders); };
  co_await turn.wait([&] { return is_minted() || (gives_way && gives_way()); });
  if (!is_minted()) throw Cancelled("the change gave way to a later one");
  co_return true;
}

void Sandbox::hold_leases() {
  node_.ledger.hold(journal_.subject(), orders_for(record_, node_.settings), [this] {
    // Otherwise the next check puts everything in force.
    if (in_force_ && listeners_) assign_worker(Plan(record_, node_.settings, node_.core).configuration);
  });
}

void Sandbox::assign_worker(Configuration configuration) {
  node_.ledger.add_values(record_.id, configuration);
  const bool own = record_.settings.dial_from_sandbox.value_or(false);
  const Descriptor& usual = own ? network_namespace_ : node_.facts.network_namespace;
  const Descriptor& dials_from = listeners_->dial_namespace ? listeners_->dial_namespace : usual;
  supervisor_.assign({encode(configuration), record_.serving_lane, configuration.limits.memory_mib,
                      listeners_, std::make_shared<Descriptor>(duplicate(dials_from.get()))});
}

// The change's permits end with its request, so the core is told to keep them, beside those of the record.
void Sandbox::admit_paths(SandboxSettings& change) const {
  if (paths_in(change).empty()) return;
  std::erase_if(change.secret_files,
                [&](const auto& entry) { return !ask<&core::Files::admit_secret>(entry.second); });
  std::vector<fs::path> paths = paths_in(record_.settings);
  std::ranges::move(paths_in(change), std::back_inserter(paths));
  ask<&core::Kernel::keep_permits>(paths);
}

// Nothing while the secret keeps its value, and an empty one once the secret has ended.
std::optional<Secret> Sandbox::secret_in_file(const std::string& name, const SecretFile& file) {
  const auto now = std::chrono::steady_clock::now();
  const auto gone = files_gone_since_.extract(name);
  const std::optional<Secret> bytes = ask<&core::Files::read_secret>(file);
  if (!bytes) return std::nullopt;
  if (!trim(bytes->reveal()).empty()) return clean_secret(name, bytes->reveal());
  const auto since = files_gone_since_[name] = gone ? gone.mapped() : now;
  return now - since < kGraceForSaving ? std::nullopt : std::optional(Secret());
}

// A file that is spoilt changes nothing, and holds up no other.
void Sandbox::follow_secret_files() {
  std::string trouble;
  std::erase_if(files_gone_since_,
                [&](const auto& entry) { return !record_.settings.secret_files.contains(entry.first); });
  // An update replaces the record.
  for (const auto& [name, file] : std::map(record_.settings.secret_files)) {
    try {
      const std::optional<Secret> value = secret_in_file(name, file);
      // A new value waits for the check after the present turn. The end of a secret waits for nothing.
      if (value && *value != record_.settings.secrets.at(name) &&
          (value->empty() || !node_.turns.is_taken(id()))) {
        node_.turns.cancel(id(), "a secret ended while it waited");
        Record next = record_;
        apply_change(next.settings, next.policy,
                     {.secrets = {{name, *value}}, .secret_files = {{name, file}}}, {});
        change_to(std::move(next), "update");
      }
      if (record_.settings.secrets.at(name).empty()) {
        trouble = fmt::format("the secret {} has ended, since its file {} is gone or empty", name,
                              file.path.native());
      }
    } catch (const Error& error) {
      if (record_.phase != Phase::serving) throw;
      const bool ended = record_.settings.secrets.at(name).empty();
      trouble = fmt::format("the secret {} {}: {}", name, ended ? "has ended" : "keeps its last value",
                            error.what());
    }
  }
  if (!trouble.empty() && trouble != file_trouble_) {
    spdlog::warn("sandbox {}: {}", name(), trouble);
    journal_.note({.layer = "credential", .action = "rotate-failed", .detail = trouble});
  }
  file_trouble_ = std::move(trouble);
}

}  // namespace postern
