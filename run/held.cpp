#include "run/held.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "common/error.hpp"
#include "common/host/unix_socket.hpp"
#include "run/command.hpp"

namespace postern {

ServingInit::ServingInit(const Held& held) {
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  pid_ = start_init(held.launch, held.cgroup, held.network_namespace, theirs.get());
  theirs.reset();
  socket_ = std::move(ours);
  std::optional<Notice> notice;
  while ((notice = receive_notice(socket_.get())) && notice->kind == Notice::Kind::warning)
    spdlog::warn("{}", notice->text);
  if (notice && notice->kind == Notice::Kind::ready) return;
  end();
  throw Error("{}", notice ? notice->text : "the sandbox's first process was killed");
}

void ServingInit::end() const {
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

}  // namespace postern
