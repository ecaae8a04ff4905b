#include "agent/core/pods/cgroups.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace postern::kubernetes {
namespace {

constexpr int kMaxDepth = 5;

// systemd puts the names of the slices above into each slice's own: kubelet-kubepods.slice.
bool is_pods_root(const fs::path& path) {
  const std::string name = path.filename();
  return name == "kubepods" || name == "kubepods.slice" || name.ends_with("-kubepods.slice");
}

void search(const fs::path& directory, int depth, std::vector<fs::path>& found) {
  for (const std::string& name : list_directory(directory)) {
    const fs::path path = directory / name;
    if (std::error_code gone; !fs::is_directory(path, gone)) continue;
    if (is_pods_root(path)) {
      found.push_back(path);
    } else if (depth < kMaxDepth) {
      search(path, depth + 1, found);
    }
  }
}

}  // namespace

fs::path find_pods_root(const fs::path& mount, const fs::path& own) {
  // The nearest, since the node may itself be a pod of another cluster.
  for (fs::path above = own; above != mount && is_within(above, mount); above = above.parent_path()) {
    if (is_pods_root(above)) return above;
  }
  std::vector<fs::path> found;
  search(mount, 1, found);
  if (found.empty()) {
    throw Error(
        "there is no kubepods cgroup below {}: the node needs cgroup v2, and the agent the host's view of "
        "it; or set kubernetes.cgroupRoot",
        mount.native());
  }
  if (found.size() > 1) {
    throw Error("both {} and {} hold pods: name this kubelet's in kubernetes.cgroupRoot", found[0].native(),
                found[1].native());
  }
  return found.front();
}

fs::path find_pods_root(const CoreSettings::Kubernetes& settings) {
  if (!settings.cgroup_root.empty()) return Cgroup::open(Cgroup::locate(settings.cgroup_root)).path();
  return find_pods_root(Cgroup::locate("/"), Cgroup::own().path());
}

std::optional<fs::path> find_pod_cgroup(const fs::path& root, std::string_view uid) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
  if (uid.empty() || !std::ranges::all_of(uid, plain)) return std::nullopt;
  const bool systemd = root.extension() == ".slice";
  std::string pod = fmt::format("pod{}", uid);
  if (systemd) std::ranges::replace(pod, '-', '_');
  const auto below = [&](const fs::path& parent, std::string_view name) {
    return parent / (systemd ? fmt::format("{}-{}.slice", parent.stem().native(), name) : std::string(name));
  };
  // Guaranteed pods have no level for their class.
  for (const fs::path& parent : {root, below(root, "burstable"), below(root, "besteffort")}) {
    if (std::error_code gone; fs::is_directory(below(parent, pod), gone)) return below(parent, pod);
  }
  return std::nullopt;
}

bool is_pod_cgroup(const fs::path& root, const fs::path& cgroup) {
  std::string name = "-" + cgroup.stem().native();
  std::ranges::replace(name, '_', '-');
  const std::size_t mark = name.rfind("-pod");
  return mark != std::string::npos && find_pod_cgroup(root, name.substr(mark + 4)) == cgroup;
}

std::optional<Cgroup> open_pod_cgroup(const fs::path& root, std::string_view uid) {
  const std::optional<fs::path> path = find_pod_cgroup(root, uid);
  return path ? Cgroup::try_open(*path) : std::nullopt;
}

}  // namespace postern::kubernetes
