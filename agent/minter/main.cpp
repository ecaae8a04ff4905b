// postern-minter: does one job at one provider, with no privilege. common/minting/job.hpp has the protocol.
#include <curl/curl.h>
#include <seccomp.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "agent/minter/provider.hpp"
#include "common/confinement/confinement.hpp"

namespace postern::minter {
namespace {

constexpr std::uint32_t kMemoryMib = 32;

void confine() {
  ::alarm(kMinterLifeSeconds);
  // A service manager that stops the agent must not make it lose a reply.
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGPIPE}) ::signal(signal, SIG_IGN);
  if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) throw Error("cannot start libcurl");
  const SyscallFilter filter({SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(getpeername)});
  enter_empty_root();
  drop_privileges(kMemoryMib, kMaxReportBytes);
  filter.load();
}

Job read_job() {
  std::string text;
  std::array<char, 65536> buffer;
  while (const auto count = check(::read(STDIN_FILENO, buffer.data(), buffer.size()), "read the job"))
    text.append(buffer.data(), static_cast<std::size_t>(count));
  return decode_job(text);
}

void write_report(const JobReport& report) {
  const Secret line = encode(report);
  for (std::string_view rest = line.reveal(); !rest.empty();) {
    const auto count = check(::write(STDOUT_FILENO, rest.data(), rest.size()), "write to the lease journal");
    rest.remove_prefix(static_cast<std::size_t>(count));
  }
}

void work(Session& session) {
  const Provider& provider = provider_of_kind(session.text("kind"));
  switch (session.job().operation) {
    case Operation::mint:
      return provider.mint(session);
    case Operation::renew:
      return provider.renew(session);
    case Operation::revoke:
      return provider.revoke(session);
  }
}

JobReport do_job() {
  proxy::PublicRoots roots = proxy::PublicRoots::of_system();
  confine();
  Session session(read_job(), std::move(roots), write_report);
  try {
    work(session);
    session.report.succeeded = true;
  } catch (const std::exception& error) {
    session.report.failure = session.without_secrets(error.what());
  }
  return session.report;
}

}  // namespace
}  // namespace postern::minter

int main(int argc, char**) {
  if (argc != 1 || ::isatty(STDIN_FILENO) == 1) {
    std::fputs("postern-minter is started by postern, and is of no use by hand\n", stderr);
    return 2;
  }
  postern::JobReport report;
  try {
    report = postern::minter::do_job();
  } catch (const postern::Error& error) {
    report.failure = error.what();
  }
  postern::minter::write_report(report);
  ::_exit(0);
}
