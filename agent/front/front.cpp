#include "agent/front/front.hpp"

#include <sched.h>
#include <seccomp.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include <csignal>

#include "common/confinement/confinement.hpp"

namespace postern {
namespace {

// Standard error may be the audit log's stream, so a front cannot have it. Only the loop's thread may log.
class ManagerSink : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit ManagerSink(ManagerLink& manager) : manager_(manager) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {  // NOLINT(readability-identifier-naming)
    constexpr std::size_t kMaxBytes = 4096;
    manager_.tell(request::Log{static_cast<LogLevel>(message.level - spdlog::level::debug),
                               {message.payload.data(), std::min(message.payload.size(), kMaxBytes)}});
  }
  void flush_() override {}  // NOLINT(readability-identifier-naming)

  ManagerLink& manager_;
};

SyscallFilter filter_for(Abilities abilities) {
  if (!abilities.dials)
    return SyscallFilter({SCMP_SYS(sendmsg), SCMP_SYS(getpeername), SCMP_SYS(poll), SCMP_SYS(ppoll)},
                         abilities);
  // Most of these are getaddrinfo()'s.
  return SyscallFilter({SCMP_SYS(sendmsg), SCMP_SYS(sendmmsg), SCMP_SYS(getpeername), SCMP_SYS(setsockopt),
                        SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(openat), SCMP_SYS(fstat),
                        SCMP_SYS(newfstatat), SCMP_SYS(lseek), SCMP_SYS(uname)},
                       abilities);
}

void confine_front(const FrontConfinement& confinement) {
  // A service manager signals every process of the unit, and the manager needs its fronts until its own end.
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGPIPE}) ::signal(signal, SIG_IGN);
  const SyscallFilter filter = filter_for(confinement.abilities);
  std::map<std::string, std::string> etc;
  if (confinement.abilities.dials) {
    for (const std::string name : {"hosts", "resolv.conf"})
      etc[name] = try_read_file("/etc/" + name).value_or("");
  }
  if (confinement.leaves_network) check(::unshare(CLONE_NEWNET), "leave the network");
  enter_empty_root(etc);
  drop_privileges(confinement.memory_mib);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  filter.load();
}

Async<> start_and_serve(ManagerLink& manager, const std::function<Async<>(ManagerLink&)>& serve) {
  set_log_level(co_await manager.ask(request::Start()));
  co_await serve(manager);
}

}  // namespace

void run_front(const FrontConfinement& confinement, const std::function<Async<>(ManagerLink&)>& serve) {
  EventLoop loop;
  ManagerLink manager(loop, Descriptor(kManagerSocket), [] { ::_exit(0); });
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("postern", std::make_shared<ManagerSink>(manager)));
  try {
    confine_front(confinement);
    run_to_end(loop, start_and_serve(manager, serve));
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
  }
  ::_exit(1);
}

}  // namespace postern
