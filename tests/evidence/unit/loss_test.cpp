// What the log says after its writer died, with a destination stalled or full.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "evidence/log_reader.hpp"
#include "tests/evidence/unit/scratch_log.hpp"

namespace postern {
namespace {

struct Losses : ScratchLog {
  // In a process that ends as a killed one does.
  static void die_after(const std::function<std::unique_ptr<AuditLog>()>& work) {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(work().release() == nullptr ? 1 : 0);
    int status = -1;
    ::waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }

  void leave_room_for(std::size_t bytes) const {
    ::signal(SIGXFSZ, SIG_IGN);
    const rlimit room{fs::file_size(log) + bytes, RLIM_INFINITY};
    ::setrlimit(RLIMIT_FSIZE, &room);
  }

  // The log declares as many records as it lacks, and every other is signed.
  void expect_exact_declaration() const {
    std::uint64_t last = 0;
    std::uint64_t declared = 0;
    read_logs({log}, [&](const AuditRecord& record) {
      last = record.seq;
      if (record.action == "records-lost") declared += record.count;
    });
    const Verification result = verify({log});
    EXPECT_THAT(kinds(result.faults), testing::IsEmpty());
    EXPECT_FALSE(result.complete);
    EXPECT_GT(declared, 0);
    EXPECT_EQ(declared, last - result.records);
    EXPECT_EQ(result.signed_records, result.records);
  }
};

TEST_F(Losses, ThatWereNotYetDeclaredOutliveTheAgent) {
  record(*open(), 10);
  EXPECT_TRUE(verify({log}).complete);
  // Each agent finds room for one more record, and none to say what came before it.
  for (int life = 0; life < 3; ++life) {
    die_after([&] {
      auto audit = open();
      leave_room_for(400);
      record(*audit, 5);
      return audit;
    });
  }
  record(*open(), 1);
  expect_exact_declaration();
}

TEST_F(Losses, IncludeWhatWaitedForAStalledReader) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const std::array pipe{Descriptor(ends[0]), Descriptor(ends[1])};
  ::fcntl(pipe[0].get(), F_SETFL, O_NONBLOCK);
  const auto open_pipe = [&] {
    auto audit = std::make_unique<AuditLog>(std::vector<Descriptor>{}, "node",
                                            AuditOptions{EvidenceKey::read_private(key)});
    audit->add_sink(AuditSink(Descriptor(::dup(pipe[1].get()))));
    audit->continue_sequence(folder / "chain");
    return audit;
  };
  const auto read_on = [&] {
    std::string bytes(1 << 20, '\0');
    bytes.resize(::read(pipe[0].get(), bytes.data(), bytes.size()));
    write_all(open_audit_file(log, ::getgid()).get(), bytes);
  };
  // A long line is torn where the pipe is full.
  for (const std::size_t length : {1, 100'000}) {
    die_after([&] {
      auto audit = open_pipe();
      record(*audit, 3);
      record(*audit, 1, std::string(length, 'a'));
      record(*audit, 500);
      return audit;
    });
    read_on();
    record(*open_pipe(), 1);
    read_on();
    expect_exact_declaration();
  }
}

TEST_F(Losses, OfExactnessAreDeclaredIfTheAgentDiedWhileItRecorded) {
  const auto open_runs = [&] {
    auto audit = open();
    audit->keep_runs(folder / "runs");
    return audit;
  };
  open_runs()->write({.id = 7, .name = "box"}, Note{.action = "start", .resolved_policy = "{}"});
  const auto doubts_after = [&](const std::function<void(AuditLog&)>& last_step) {
    fs::resize_file(log, 0);
    die_after([&] {
      auto audit = open_runs();
      record(*audit, 2);
      last_step(*audit);
      return audit;
    });
    open_runs();
    return std::ranges::count_if(
        lines(), [](const std::string& line) { return line.find("events-damaged") != std::string::npos; });
  };
  EXPECT_EQ(doubts_after([](AuditLog&) {}), 1);
  EXPECT_EQ(doubts_after([](AuditLog& audit) { audit.settle(); }), 0);
  EXPECT_EQ(doubts_after([](AuditLog& audit) { audit.settle(), audit.report_sums(7, false); }), 1);
}

TEST_F(Losses, OfADeletedLogAreOnlyThoseBeforeTheLastCheck) {
  auto audit = open();
  record(*audit, 2, "before.test");
  audit->tend();
  fs::remove(log);
  record(*audit, 2, "after.test");
  audit->tend();
  audit.reset();
  EXPECT_THAT(read_file(log), testing::ContainsRegex("after.test.*after.test.*log-removed"));
  EXPECT_THAT(kinds(verify({log}).caveats), testing::ElementsAre("late-start", "records-lost"));
}

TEST_F(Losses, OfEventsMakeALogIncomplete) {
  record(*open(), 2);
  EXPECT_TRUE(verify({log}).complete);
  open()->write({.id = 7}, Note{.action = "events-dropped", .count = 3});
  EXPECT_FALSE(verify({log}).complete);
}

TEST_F(Losses, OfARunIncludeAllThatWasInALogThatWasEmptied) {
  const auto cut_to = [&](std::size_t bytes) {
    fs::remove(log);
    AuditLog audit({}, "node", {EvidenceKey::read_private(key)});
    audit.add_sink(AuditSink(open_audit_file(log, ::getgid()), log, ::getgid()));
    record(audit, 10);
    fs::resize_file(log, bytes);
    record(audit, 2);
  };
  cut_to(0);
  expect_exact_declaration();
  // Nothing excuses the removal of some records.
  cut_to(1000);
  EXPECT_THAT(kinds(verify({log}).faults), testing::ElementsAre("gap"));
}

TEST_F(Losses, AreNoneAfterAnUpgrade) {
  record(*open(), 2);
  fs::resize_file(folder / "chain", 304);
  record(*open(), 2);
  const Verification result = verify({log});
  EXPECT_EQ(result.chains, 1);
  EXPECT_EQ(result.fault_count + result.caveat_count, 0);
}

}  // namespace
}  // namespace postern
