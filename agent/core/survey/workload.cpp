#include "agent/core/survey/workload.hpp"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "agent/core/survey/workload_powers.hpp"
#include "common/error.hpp"
#include "common/host/network_namespace.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

// A workload chooses how many threads it has, and the survey must fit in one reply.
constexpr std::size_t kMaxFindingsOfRisk = 256;

Descriptor namespace_of(pid_t thread) {
  return Descriptor(::open(fmt::format("/proc/{}/ns/net", thread).c_str(), O_RDONLY | O_CLOEXEC));
}

Descriptor shared_namespace(const std::vector<pid_t>& threads, const Cgroup& cgroup) {
  Descriptor found;
  std::uint64_t shared = 0;
  for (const pid_t thread : threads) {
    Descriptor file = namespace_of(thread);
    if (!file) continue;
    const std::uint64_t number = namespace_number(path_of(file.get()));
    if (found && number != shared) {
      throw Error("the processes in {} are in several network namespaces: choose one with --netns",
                  cgroup.path().native());
    }
    shared = number;
    found = std::move(file);
  }
  return found;
}

// The thread may have ended since it was listed, and its ID gone to a stranger.
bool is_elsewhere(pid_t thread, const fs::path& cgroup_name) {
  const fs::path place = cgroup_name_of(thread);
  return !place.empty() && !is_within(place, cgroup_name);
}

// runc drops privileges only in the thread that will call exec, which ends the others.
bool awaits_exec(pid_t process) {
  constexpr std::int64_t kForkedWithoutExec = 0x40;
  const std::string stat = try_read_file(fmt::format("/proc/{}/stat", process)).value_or("");
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), " ");
  return fields.size() > 6 && (parse_decimal(fields[6]).value_or(0) & kForkedWithoutExec) != 0;
}

// CRI-O can keep a container's monitor in its pod's cgroup. No container is in the node's PID namespace.
bool is_crio_monitor(pid_t thread, const fs::path& cgroup_name) {
  if (cgroup_name.native().find("kubepods") == std::string::npos) return false;
  return cgroup_name_of(thread).native().starts_with(cgroup_name.native() + "/crio-conmon-") &&
         namespace_number(fmt::format("/proc/{}/ns/pid", thread)) == namespace_number("/proc/self/ns/pid");
}

std::optional<Finding> survey_sockets(SurveyRequest& request, const Powers& holder) {
  const Descriptor directory(::open(fmt::format("/proc/{}", holder.thread).c_str(), O_PATH | O_CLOEXEC));
  if (!directory && (errno == ENOENT || errno == ESRCH)) return std::nullopt;
  check(directory.get(), "look at {}", holder.name());
  std::string found;
  const auto visit = [&](const postern_held_socket& socket) {
    if (socket.family != AF_INET && socket.family != AF_INET6) {
      found =
          fmt::format("holds a socket of family {}, which no cgroup program sees: close it", socket.family);
    } else if (socket.is_foreign != 0) {
      found =
          "holds a socket that was made outside the cgroup, and is not bound by its programs: start the "
          "process inside the cgroup";
    } else if (socket.record.sandbox == request.cgroup.id() && request.sockets->is_cut(socket.record)) {
      SocketSearch::reset(holder.process, holder.thread, socket);
    }
  };
  if (!request.sockets->search(holder.process, holder.thread, directory, request.claims, visit) &&
      found.empty()) {
    found = "has sockets that cannot be looked at";
  }
  if (found.empty()) return std::nullopt;
  return Finding{Risk::foreign_sockets, fmt::format("{} {}", holder.name(), found)};
}

}  // namespace

Survey survey_workload(SurveyRequest& request, std::vector<pid_t> threads, const std::stop_token& stop) {
  if (request.caller != 0) {
    for (const std::string& name : list_directory(fmt::format("/proc/{}/task", request.caller)))
      std::erase(threads, std::stoi(name));
  }
  Survey survey;
  if (const std::optional<std::uint64_t> wanted = request.network_namespace) {
    survey.network_namespace =
        *wanted == 0 ? shared_namespace(threads, request.cgroup) : find_namespace(threads, *wanted);
    if (request.powers) request.powers->network_owner = owner_of(survey.network_namespace);
  }
  if (!request.powers && !request.sockets) return survey;
  std::optional<PowerJudge> judge;
  if (request.powers) judge.emplace(*request.powers, request.cgroup_name);
  if (judge && threads.empty()) survey.findings = judge->judge_empty();
  if (judge && std::erase(threads, 0) > 0) {
    survey.findings.push_back(
        {Risk::privileged, "it has processes outside the agent's PID namespace, which cannot be checked"});
  }
  std::map<Risk, std::size_t> counts;
  for (const pid_t thread : threads) {
    if (stop.stop_requested()) throw Error("the survey was called off");
    const std::optional<Powers> powers = Powers::of(thread, thread == request.init);
    if (!powers || (powers->process == request.init && thread != request.init && awaits_exec(request.init)))
      continue;
    std::vector<Finding> found = judge ? judge->judge(*powers) : std::vector<Finding>();
    if (auto finding = request.sockets ? survey_sockets(request, *powers) : std::nullopt)
      found.push_back(std::move(*finding));
    if (found.empty() || is_elsewhere(thread, request.cgroup_name) ||
        is_crio_monitor(thread, request.cgroup_name))
      continue;
    for (Finding& finding : found) {
      if (++counts[finding.risk] <= kMaxFindingsOfRisk) survey.findings.push_back(std::move(finding));
    }
  }
  return survey;
}

Descriptor find_namespace(const std::vector<pid_t>& threads, std::uint64_t wanted) {
  for (const pid_t thread : threads) {
    Descriptor file = namespace_of(thread);
    if (file && namespace_number(path_of(file.get())) == wanted) return file;
  }
  return {};
}

}  // namespace postern
