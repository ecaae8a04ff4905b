// What a workload's processes are able to do that would take them past the kernel programs.
#include <fmt/ranges.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "agent/host/mounts.hpp"
#include "agent/host/network_namespace.hpp"
#include "agent/sandbox/workload.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::array<std::pair<int, std::string_view>, 8> kUnholdable{
    {{CAP_SYS_ADMIN, "SYS_ADMIN"},
     {CAP_NET_ADMIN, "NET_ADMIN"},
     {CAP_BPF, "BPF"},
     {CAP_SYS_MODULE, "SYS_MODULE"},
     {CAP_SYS_RAWIO, "SYS_RAWIO"},
     {CAP_SYS_BOOT, "SYS_BOOT"},
     {CAP_SYS_PTRACE, "SYS_PTRACE"},
     {CAP_DAC_READ_SEARCH, "DAC_READ_SEARCH"}}};

struct Powers {
  std::vector<std::uint64_t> uids;
  std::vector<std::uint64_t> gids;
  std::uint64_t capabilities = 0;  // that it has, or gets by running a program
  bool filtered = false;

  bool has(int capability) const { return ((capabilities >> static_cast<unsigned>(capability)) & 1U) != 0; }
  bool is(std::uint64_t uid) const { return std::ranges::count(uids, uid) > 0; }
  bool overrides_permissions() const {
    return has(CAP_DAC_OVERRIDE) || has(CAP_SETUID) || has(CAP_CHOWN) || has(CAP_FOWNER);
  }
};

std::optional<Powers> read_powers(pid_t pid) {
  const std::optional<std::string> status = try_read_file(fmt::format("/proc/{}/status", pid));
  // A process with no memory has exited.
  if (!status || (status->find("\nVmSize:") == std::string::npos &&
                  status->find("\nThreads:\t1\n") != std::string::npos)) {
    return std::nullopt;
  }
  constexpr std::array<std::string_view, 7> kWanted{
      "Uid:", "Gid:", "Groups:", "CapPrm:", "CapBnd:", "Seccomp:", "NoNewPrivs:"};
  std::map<std::string_view, std::vector<std::uint64_t>> fields;
  for (const std::string_view line : split(*status, "\n")) {
    if (std::ranges::none_of(kWanted, [&](std::string_view name) { return line.starts_with(name); }))
      continue;
    const std::vector<std::string_view> words = split(line, " \t");
    for (std::size_t index = 1; index < words.size(); ++index) {
      std::from_chars(words[index].begin(), words[index].end(), fields[words[0]].emplace_back(),
                      line.starts_with("Cap") ? 16 : 10);
    }
  }
  const auto first = [&](std::string_view name) { return fields[name].empty() ? 0 : fields[name][0]; };
  Powers powers{fields["Uid:"], fields["Gid:"], first("CapPrm:"), first("Seccomp:") != 0};
  std::ranges::copy(fields["Groups:"], std::back_inserter(powers.gids));
  if (powers.is(0) && first("NoNewPrivs:") == 0) powers.capabilities |= first("CapBnd:");
  return powers;
}

// To move, a process must be able to write cgroup.procs in an ancestor of both cgroups. With no process
// to judge, any user but root counts.
std::optional<fs::path> writable_ancestor(Surroundings& node, const Cgroup& cgroup, const Powers* powers) {
  for (const auto& [above, owner, group, mode] : node.cgroups_from(cgroup.path().parent_path())) {
    const bool as_owner = powers != nullptr ? powers->is(owner) : owner != 0;
    const bool as_member = powers != nullptr ? std::ranges::count(powers->gids, group) > 0 : group != 0;
    const bool overrides = powers != nullptr && powers->overrides_permissions();
    if (as_owner || overrides || (as_member && (mode & S_IWGRP) != 0) || (mode & S_IWOTH) != 0) return above;
  }
  return std::nullopt;
}

// What a process can see is judged by its mount table, since a path under its root could lead into a file
// system that it serves, and never answers.
class Sight {
 public:
  const std::vector<Mount>& of(pid_t pid) {
    const auto [entry, added] = tables_.try_emplace(namespace_number(fmt::format("/proc/{}/ns/mnt", pid)));
    if (added)
      entry->second = parse_mounts(try_read_file(fmt::format("/proc/{}/mountinfo", pid)).value_or(""));
    return entry->second;
  }

  bool reaches(pid_t pid, const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    return !error && !names_in(of(pid), of(::getpid()), real).empty();
  }

 private:
  std::map<std::uint64_t, std::vector<Mount>> tables_;  // by mount namespace
};

// Even a read-only mount gives it a descriptor for CLONE_INTO_CGROUP.
bool sees_other_cgroups(const std::vector<Mount>& view, const Cgroup& cgroup) {
  return std::ranges::any_of(view, [&](const Mount& mount) {
    return mount.type == "cgroup2" && !is_within(mount.root, cgroup.name());
  });
}

std::vector<std::string_view> reachable_daemons(const Surroundings& node, Sight& sight, pid_t pid,
                                                const Powers& powers) {
  std::vector<std::string_view> found;
  for (const auto& [socket, owner, group, mode] : node.daemons()) {
    const bool may_connect = powers.is(owner) || (mode & S_IWOTH) != 0 ||
                             ((mode & S_IWGRP) != 0 && std::ranges::count(powers.gids, group) > 0);
    if (may_connect && sight.reaches(pid, socket)) found.emplace_back(socket.native());
  }
  return found;
}

std::uint64_t owner_of(int network_namespace) {
  const Descriptor owner(::ioctl(network_namespace, NS_GET_USERNS));
  struct stat info{};
  return ::fstat(owner.get(), &info) == 0 ? info.st_ino : 0;
}

}  // namespace

std::vector<Finding> Workload::find_powers(bool family_guard, int network_namespace, const fs::path& secrets,
                                           const std::map<std::string, SecretFile>& files) const {
  Surroundings node;
  return find_powers(family_guard, network_namespace, secrets, files, node);
}

std::vector<Finding> Workload::find_powers(bool family_guard, int network_namespace, const fs::path& secrets,
                                           const std::map<std::string, SecretFile>& files,
                                           Surroundings& node) const {
  std::map<Risk, std::string> found;
  Sight sight;
  if (const auto above = processes.empty() ? writable_ancestor(node, cgroup, nullptr) : std::nullopt) {
    found[Risk::leave_cgroup] =
        fmt::format("{} is delegated to a user, who can move processes out of the sandbox: enrol that cgroup",
                    above->native());
  }
  // Capabilities count only where they reach the node, or the sandbox's network.
  const std::array potent{node.user_namespace(), owner_of(network_namespace)};
  for (const pid_t pid : processes) {
    if (pid == 0)
      found[Risk::privileged] = "it has processes outside the agent's PID namespace, which cannot be checked";
    std::optional<Powers> powers = read_powers(pid);
    if (!powers) continue;
    const std::uint64_t users = namespace_number(fmt::format("/proc/{}/ns/user", pid));
    if (users != 0 && std::ranges::count(potent, users) == 0) powers->capabilities = 0;

    for (const auto& [capability, name] : kUnholdable) {
      if (!powers->has(capability)) continue;
      found.try_emplace(Risk::privileged,
                        fmt::format("process {} has the capability {}: drop it", pid, name));
    }
    const bool reads_all_secrets = powers->is(0) && sight.reaches(pid, secrets);
    if (reads_all_secrets) {
      found.try_emplace(
          Risk::privileged,
          fmt::format("process {} is root and can read every sandbox's secrets in {}: run it as "
                      "another user, or in a container",
                      pid, secrets.native()));
    }
    for (const auto& [name, file] : files) {
      // Root may own the file that replaces this one.
      const bool may_read = powers->is(file.owner) || powers->is(0) || powers->overrides_permissions();
      if (reads_all_secrets || !may_read || !sight.reaches(pid, file.path)) continue;
      found[Risk::secret_files] = fmt::format(
          "process {} {}, and can read the secret {} in {}: give the file to another user, or hide it", pid,
          powers->is(file.owner) ? "runs as the file's owner" : "is root or has its capabilities", name,
          file.path.native());
    }
    if (const auto daemons = reachable_daemons(node, sight, pid, *powers); !daemons.empty()) {
      found[Risk::host_sockets] = fmt::format(
          "process {} can ask daemons outside the sandbox to use the network for it: hide {} "
          "(InaccessiblePaths=)",
          pid, fmt::join(daemons, " "));
    }
    if (!family_guard && powers->has(CAP_NET_RAW)) {
      found[Risk::packet_sockets] = fmt::format(
          "process {} has the capability NET_RAW, and this kernel cannot refuse it packet sockets: drop it, "
          "or boot with bpf among the LSMs",
          pid);
    }
    if (!family_guard && !powers->filtered) {
      found[Risk::socket_families] = fmt::format(
          "process {} has no seccomp filter, and this kernel cannot refuse it vsock and other socket "
          "families: give it one (RestrictAddressFamilies=), or boot with bpf among the LSMs",
          pid);
    }
    if (found.contains(Risk::leave_cgroup)) continue;
    if (users != potent[0]) powers->capabilities = 0;
    if (const auto above = writable_ancestor(node, cgroup, &*powers);
        above && sees_other_cgroups(sight.of(pid), cgroup)) {
      found[Risk::leave_cgroup] = fmt::format(
          "process {} can move itself out of the cgroup through {}: run it as another user, or where it sees "
          "no cgroup but its own",
          pid, above->native());
    }
  }
  std::vector<Finding> findings;
  findings.reserve(found.size());
  for (auto& [risk, detail] : found) findings.push_back({risk, std::move(detail)});
  return findings;
}

}  // namespace postern
