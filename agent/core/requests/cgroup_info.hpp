// What the manager is told of a cgroup. It never gets a folder's descriptor, which would lead out of its
// root.
#pragma once

#include "common/host/cgroup.hpp"

namespace postern::core {

struct CgroupInfo {
  std::uint64_t id = 0;
  fs::path path;
  bool is_populated = false;
};

inline CgroupInfo info_of(const Cgroup& cgroup) {
  return {cgroup.id(), cgroup.path(), cgroup.populated()};
}

inline std::optional<CgroupInfo> info_of(const std::optional<Cgroup>& cgroup) {
  return cgroup ? std::optional(info_of(*cgroup)) : std::nullopt;
}

}  // namespace postern::core
