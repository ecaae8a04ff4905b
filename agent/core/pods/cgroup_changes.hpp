// Says at once when a pod's cgroup gains its first process, loses its last, or is made anew; and when a
// cgroup is made where a runtime would misplace one.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "common/host/files.hpp"

namespace postern::kubernetes {

// Only a hint, to save waiting for the next routine look: it may say too much, or, out of watches, nothing.
class CgroupChanges {
 public:
  CgroupChanges();

  // Is readable after a change. Its events are to be read and dropped.
  int fd() const { return inotify_.get(); }

  void watch(const std::string& uid, const fs::path& cgroup);
  // A runtime puts a relative path beside its own cgroup: in a top slice, or at the top.
  void watch_top(const fs::path& mount);
  void forget(const std::string& uid);

 private:
  Descriptor inotify_;
  std::map<std::string, int> watches_;
};

}  // namespace postern::kubernetes
