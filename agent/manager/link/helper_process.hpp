// A front or a compiler, which the core has started. Destroying it kills the process.
#pragma once

#include "agent/manager/link/core_link.hpp"

namespace postern {

class HelperProcess {
 public:
  HelperProcess(CoreLink& core, core::Helper helper) : core_(core), helper_(std::move(helper)) {}
  HelperProcess(const HelperProcess&) = delete;
  HelperProcess& operator=(const HelperProcess&) = delete;
  ~HelperProcess() { core_.ask<&core::Helpers::end>(helper_.pid); }

  pid_t pid() const { return helper_.pid; }
  Descriptor take_socket() { return std::move(helper_.link); }

 private:
  CoreLink& core_;
  core::Helper helper_;
};

}  // namespace postern
