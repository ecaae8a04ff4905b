#include "sdk/driver/holder_process.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>

#include "common/host/process.hpp"
#include "common/host/signals.hpp"
#include "common/host/unix_socket.hpp"

namespace postern::harness {

fs::path find_program(const std::string& program, std::string_view name) {
  if (!program.empty())
    return name == "postern" ? fs::path(program) : fs::path(program).replace_filename(name);
  Dl_info library{};
  std::error_code error;
  if (::dladdr(kHolderName.data(), &library) != 0 && library.dli_fname != nullptr) {
    const fs::path folder = fs::canonical(library.dli_fname, error).parent_path();
    // The second is for lib/x86_64-linux-gnu.
    const fs::path prefix = folder.parent_path();
    const fs::path beside = (prefix.filename() == "lib" ? prefix.parent_path() : prefix) / "bin" / name;
    if (!error && fs::exists(beside, error)) return beside;
  }
  return name;
}

HolderProcess start_holder(const fs::path& program) {
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), kHolderSocket);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, kHolderSocket + 1);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  // In a session of its own, it outlives whatever ends its caller's job, and cleans up.
  const sigset_t all = every_signal();
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  ::posix_spawnattr_setsigmask(&attributes, &all);
  ::posix_spawnattr_setsigdefault(&attributes, &all);

  std::vector<std::string> arguments{std::string(kHolderName)};
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, program.c_str(), &actions, &attributes,
                                   null_terminated(arguments).data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw Error("cannot start {}: {}; install postern, or name it in the options' `program`",
                program.native(), describe_errno(error));
  }
  return {pid, std::move(ours)};
}

}  // namespace postern::harness
