#include "agent/core/requests/kernel.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "agent/core/files/resolver_files.hpp"
#include "common/host/network_namespace.hpp"

namespace postern::core {
namespace {

// A call that waits for a worker has been steered already, so the port must be known beforehand. This one
// is above the range from which the kernel picks.
std::uint16_t awaited_port(bool awaits) {
  return awaits ? 61053 : 0;
}

}  // namespace

Kernel::Kernel(const CoreSettings& settings, const Permits& permits, const Pods& pods, const Workers& workers,
               OpenDatapath open_datapath)
    : settings_(settings),
      permits_(permits),
      pods_(pods),
      workers_(workers),
      open_datapath_(std::move(open_datapath)) {}

HeldSandbox& Kernel::held(std::uint64_t sandbox) {
  const auto found = held_.find(sandbox);
  if (found == held_.end()) throw Error("the cgroup {} is not a sandbox", sandbox);
  return found->second;
}

Datapath& Kernel::datapath() const {
  if (!datapath_) throw Error("the kernel programs are not loaded yet");
  return *datapath_;
}

NodeFacts Kernel::open() {
  if (datapath_) throw Error("the kernel programs are loaded already");
  const Cgroup workers = Cgroup::make(settings_.worker_cgroup);
  // This fails where the parent does not offer the controller; `status` and `doctor` say so.
  workers.write("cgroup.subtree_control", "+memory");
  datapath_ = open_datapath_(settings_, workers);
  return {::getpid(), datapath_->has_family_guard(), own_network_namespace(), datapath_->events()};
}

void Kernel::require_enrollable(const Cgroup& cgroup) const {
  const fs::path& path = cgroup.path();
  const auto refusal = [&](std::string_view cause) {
    return Error("cannot enrol {}: {}", path.native(), cause);
  };
  if (!pods_.is_pod(path)) permits_.require(cgroup, path);
  const std::optional<std::string> type = cgroup.read("cgroup.type");
  if (!type) throw refusal("it is the root cgroup, which holds every workload");
  if (is_within(Cgroup::own().path(), path)) throw refusal("it holds the agent itself");
  if (is_within(settings_.worker_cgroup, path) || is_within(path, settings_.worker_cgroup))
    throw refusal("it holds the agent's workers");
  if (type->starts_with("threaded")) throw refusal("it holds threads, not whole processes: enrol its parent");
}

CgroupInfo Kernel::admit(const fs::path& name) const {
  const Cgroup cgroup = Cgroup::open(Cgroup::locate(name));
  require_enrollable(cgroup);
  return info_of(cgroup);
}

void Kernel::hold(std::uint64_t sandbox, const fs::path& cgroup, std::optional<Stack> stack) {
  if (!held_.contains(sandbox)) {
    Cgroup opened = Cgroup::open(cgroup);
    if (opened.id() != sandbox) throw Error("the cgroup {} has been made anew", cgroup.native());
    // The path gets a permit, and one through a link could lead elsewhere later.
    if (fs::read_symlink(path_of(opened.fd())) != cgroup)
      throw Error("{} is not the cgroup's own path", printable(cgroup.native()));
    if (!is_attached(sandbox)) require_enrollable(opened);
    held_.emplace(sandbox, HeldSandbox{std::move(opened), Cgroup::make(workers_.cgroup_of(sandbox))});
  }
  HeldSandbox& entry = held(sandbox);
  if (entry.enforcement && entry.stack == stack) return;
  const bool is_new = !entry.enforcement;
  try {
    if (!is_new) entry.enforcement->forget();
    entry.enforcement = datapath().enforce(entry.cgroup, entry.worker_cgroup, stack);
    entry.stack = stack;
    permits_.note_if_new(entry.cgroup);
  } catch (...) {
    if (is_new) held_.erase(sandbox);
    throw;
  }
}

void Kernel::keep_permits(std::uint64_t sandbox, std::vector<fs::path> paths) {
  const Cgroup& cgroup = held(sandbox).cgroup;
  std::erase_if(paths, [&](const fs::path& path) { return !permits_.allows(cgroup, path); });
  permits_.note(cgroup, paths);
}

Checkup Kernel::check(std::uint64_t sandbox, const CheckOrder& order) {
  HeldSandbox& entry = held(sandbox);
  if (!entry.cgroup.exists()) return {};
  Checkup found{.exists = true};
  try {
    entry.enforcement->retire();
    found.repaired = entry.enforcement->ensure();
  } catch (const Error& error) {
    found.failure = error.what();
  }
  if (order.follows_witness) found.witness_trouble = entry.witness.follow(entry.cgroup, order.init);
  if (order.reads_resolver) found.resolver_version = resolver_version();
  found.events_dropped = counters(sandbox).events_dropped;
  return found;
}

void Kernel::stage(std::uint64_t sandbox, const std::vector<TableEntry>& entries, bool is_new) {
  if (entries.size() > kMaxTableEntries)
    throw Error("a policy may have at most {} entries", kMaxTableEntries);
  held(sandbox).enforcement->stage(entries, is_new);
}

void Kernel::activate(std::uint64_t sandbox, std::vector<Descriptor> listeners, bool awaits,
                      std::uint32_t events) {
  const Listeners given{std::move(listeners)};
  held(sandbox).enforcement->activate({given.sockets.empty() ? nullptr : &given, awaited_port(awaits)},
                                      events);
}

bool Kernel::reset_connections(std::uint64_t sandbox) {
  const HeldSandbox& entry = held(sandbox);
  entry.enforcement->reset_connections();
  return entry.cgroup.populated();
}

Listeners Kernel::open_listeners(std::uint64_t sandbox, const Descriptor& network_namespace, bool awaits) {
  if (!is_network_namespace(network_namespace)) throw Error("listeners need a network namespace");
  HeldSandbox& entry = held(sandbox);
  const auto known = entry.links.find(namespace_number(path_of(network_namespace.get())));
  const PodLink* link = known != entry.links.end() && known->second ? &*known->second : nullptr;
  return entry.enforcement->open_listeners(network_namespace, awaited_port(awaits), link);
}

std::optional<Listeners> Kernel::recover_listeners(std::uint64_t sandbox, std::uint32_t lane) {
  const std::optional<pid_t> worker = workers_.find(sandbox, lane).worker;
  return worker ? held(sandbox).enforcement->recover_listeners(*worker) : std::nullopt;
}

// A killed worker that the kernel does not end runs none of its code again. The next agent removes its
// cgroup.
void Kernel::remove_workers(std::uint64_t sandbox) const try {
  Cgroup::destroy(workers_.cgroup_of(sandbox), std::chrono::seconds(2));
} catch (const Error& error) {
  spdlog::warn("{}", error.what());
}

void Kernel::release(std::uint64_t sandbox) {
  remove_workers(sandbox);
  datapath().release(sandbox);
  const auto entry = held_.extract(sandbox);
  if (!entry) return;
  for (const std::stop_source& survey : entry.mapped().surveys) survey.request_stop();
  entry.mapped().enforcement->forget();
  permits_.forget(entry.mapped().cgroup);
}

std::vector<std::uint64_t> Kernel::close_unclaimed() {
  std::vector<std::uint64_t> unclaimed = datapath().close_unclaimed();
  for (const std::string& name : list_directory(settings_.worker_cgroup)) {
    const std::uint64_t id = std::strtoull(name.c_str(), nullptr, 10);
    if (id != 0 && !held_.contains(id)) remove_workers(id);
  }
  return unclaimed;
}

}  // namespace postern::core
