// One cgroup, as the manager knows it. Its questions go to the core, and throw Error if that cannot tell.
#pragma once

#include "agent/manager/link/core_link.hpp"

namespace postern {

class CgroupRef {
 public:
  CgroupRef(CoreLink& core, core::CgroupInfo info)
      : core_(&core), id_(info.id), path_(std::move(info.path)) {}

  std::uint64_t id() const { return id_; }
  const fs::path& path() const { return path_; }
  // These two are of this very cgroup, and not of another that has taken its path.
  bool exists() const { return find().has_value(); }
  bool populated() const { return find().value_or(core::CgroupInfo()).is_populated; }

 private:
  std::optional<core::CgroupInfo> find() const {
    return core_->ask<&core::Workloads::find_again>(id_, path_);
  }

  CoreLink* core_;
  std::uint64_t id_;
  fs::path path_;
};

}  // namespace postern
