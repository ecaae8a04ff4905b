#include "common/host/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/host/process.hpp"
#include "common/host/signals.hpp"

namespace postern {

fs::path own_program(std::string_view name) {
  return own_executable().parent_path() / name;
}

Descriptor duplicate(int fd, int min_number) {
  return Descriptor(check(::fcntl(fd, F_DUPFD_CLOEXEC, min_number), "copy a descriptor"));
}

pid_t spawn_child(ChildRequest request) {
  int count = STDERR_FILENO + 1;
  for (const auto& [number, fd] : request.descriptors) count = std::max(count, number + 1);
  // Above the child's numbers, so that placing one overwrites no other.
  std::map<int, Descriptor> copies;
  for (const auto& [number, fd] : request.descriptors) copies[number] = duplicate(fd, count);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int number = 0; number < count; ++number) {
    if (copies.contains(number)) {
      ::posix_spawn_file_actions_adddup2(&actions, copies[number].get(), number);
    } else {
      ::posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    }
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, count);
  posix_spawnattr_t attributes;
  const sigset_t all = every_signal();
  const sigset_t none{};
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  std::vector<std::string> arguments{request.name};
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, request.program.c_str(), &actions, &attributes, null_terminated(arguments).data(),
                    null_terminated(request.environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    throw Error("cannot start {}, which belongs beside postern: {}", request.program.native(),
                describe_errno(error));
  }
  return pid;
}

Child::~Child() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

}  // namespace postern
