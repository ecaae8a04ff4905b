// postern-minter: does one job at one provider, with no privilege. common/minting/job.hpp has the protocol.
#include <curl/curl.h>
#include <seccomp.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "agent/minter/https.hpp"
#include "common/confinement/confinement.hpp"
#include "common/providers/provider.hpp"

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

JobReport serve() {
  PublicRoots roots = PublicRoots::of_system();
  confine();
  Job job = read_job();
  Https https(job.source, std::move(roots));
  Session session(std::move(job), https, write_report);
  do_job(session);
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
    report = postern::minter::serve();
  } catch (const postern::Error& error) {
    report.failure = error.what();
  }
  postern::minter::write_report(report);
  ::_exit(0);
}
