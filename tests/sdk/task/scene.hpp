// A folder for one test, with a shell to fill it and look at it.
#pragma once

#include <gmock/gmock.h>

#include "common/host/files.hpp"
#include "postern/task.hpp"
#include "sdk/driver/scripts.hpp"

namespace postern::test {

using testing::HasSubstr;

class Scene : public testing::Test {
 protected:
  Scene() {
    shell_->start({.tier = Tier::l1});
    folder = shell_->workspace();
  }

  std::string sh(const std::string& script) {
    const std::string whole =
        "set -e; git() { command git -c user.name=t -c user.email=t@t.test \"$@\"; }; " + script;
    return harness::succeed(*shell_, {.command = harness::script(whole)}, script).output;
  }

  static std::string failure_of(const std::function<void()>& call) {
    try {
      call();
    } catch (const std::runtime_error& error) {
      return error.what();
    }
    return "no failure";
  }

  fs::path folder;

 private:
  std::unique_ptr<Driver> shell_ = make_local_driver({.program = POSTERN_PROGRAM});
};

}  // namespace postern::test
