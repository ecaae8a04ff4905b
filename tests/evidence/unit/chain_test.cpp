// The chain and its checkpoints, from the writer to the verifier.
#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>

#include "tests/evidence/unit/scratch_log.hpp"

namespace postern {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using Chains = ScratchLog;

TEST_F(Chains, GoOnThroughARestartAndAreSignedToTheEnd) {
  record(*open(), 1500);
  record(*open(), 3);
  const Verification result = verify({log});
  EXPECT_TRUE(result.intact);
  EXPECT_THAT(result.caveats, IsEmpty());
  EXPECT_EQ(result.chains, 1);
  EXPECT_EQ(result.records, 1503 + result.checkpoints);
  EXPECT_EQ(result.signed_records, result.records);
}

TEST_F(Chains, TakeEachKindOfKeyAndNoWeakOne) {
  for (EVP_PKEY* made : {EVP_EC_gen("P-256"), EVP_RSA_gen(2048)}) {
    key = save_key("other.pem", made);
    fs::remove(log), fs::remove(folder / "chain");
    record(*open(), 2);
    EXPECT_EQ(verify({log}).signed_records, lines().size());
  }
  EXPECT_THROW(EvidenceKey::read_private(save_key("weak.pem", EVP_RSA_gen(1024))), Error);
  EXPECT_THROW(EvidenceKey::read_private(log), Error);
}

TEST_F(Chains, ShowAChangeToAnyByteBeforeTheLastCheckpoint) {
  record(*open(), 3);
  const Lines good = lines();
  ASSERT_TRUE(verify({save(good)}).intact);
  // Losing the first line looks like rotation, and losing the last like a crash.
  for (std::size_t line = 0; line < good.size(); ++line) {
    for (std::size_t at = 0; at < good[line].size(); ++at) {
      Lines bad = good;
      bad[line][at] ^= 1;
      const Verification result = verify({save(bad)});
      const bool at_an_end = line == 0 || line + 1 == good.size();
      EXPECT_TRUE(!result.intact || (at_an_end && result.caveat_count > 0)) << line << ":" << at;
    }
  }
}

TEST_F(Chains, NameAnEditAGapAReorderingAndAnInsertion) {
  record(*open(), 10);
  const auto faults_after = [&](const std::function<void(Lines&)>& tamper) {
    Lines changed = lines();
    tamper(changed);
    return verify({save(changed)}).faults;
  };
  const auto edit = faults_after([](Lines& all) { all[4].replace(all[4].find("a.test"), 1, "b"); });
  ASSERT_THAT(kinds(edit), ElementsAre("edit"));
  EXPECT_THAT(edit[0].place, testing::EndsWith("copy:5"));
  EXPECT_THAT(kinds(faults_after([](Lines& all) { all.erase(all.begin() + 4); })), ElementsAre("gap"));
  EXPECT_THAT(kinds(faults_after([](Lines& all) { std::swap(all[4], all[5]); })), ElementsAre("order"));
  EXPECT_THAT(kinds(faults_after([](Lines& all) { all.push_back(all[4]); })), ElementsAre("order"));
  EXPECT_THAT(kinds(faults_after([](Lines& all) { all.emplace_back(R"({"time":"2026","layer":"tls"})"); })),
              ElementsAre("edit"));
}

TEST_F(Chains, ThatWereWrittenAnewOrStrippedOfSignaturesFail) {
  const fs::path real = key;
  key = save_key("forger.pem", EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"));
  record(*open(), 2);
  ASSERT_TRUE(verify({log}).intact);
  key = real;
  EXPECT_THAT(kinds(verify({log}).faults), Contains("bad-signature"));

  fs::remove(log), fs::remove(folder / "chain");
  record(*open(), 2);
  AuditLog unsigned_log({}, "node");
  unsigned_log.add_sink(AuditSink(log, {}));
  unsigned_log.continue_sequence(folder / "chain");
  record(unsigned_log, 1001);
  EXPECT_THAT(kinds(verify({log}).faults), ElementsAre("unsigned"));
  EXPECT_TRUE(verify_logs({log}, {}).intact);
}

TEST_F(Chains, ThatComeTwiceMustAgree) {
  record(*open(), 10);
  Lines start = lines();
  start.resize(5);
  EXPECT_TRUE(verify({log, save(start)}).intact);
  start[4].replace(start[4].find("a.test"), 1, "b");
  ASSERT_TRUE(verify({save(start)}).intact);
  EXPECT_THAT(kinds(verify({log, save(start)}).faults), ElementsAre("edit"));
  EXPECT_THAT(kinds(verify({save(start), log}).faults), ElementsAre("edit"));
}

TEST_F(Chains, ReportAnUnsignedTail) {
  const auto audit = open();
  record(*audit, 5);
  const Verification result = verify({log});
  EXPECT_TRUE(result.intact);
  ASSERT_THAT(kinds(result.caveats), ElementsAre("unsigned-tail"));
  EXPECT_THAT(result.caveats[0].detail, HasSubstr("last 4 records"));
}

TEST_F(Chains, SurviveALineTornByACrash) {
  auto audit = open();
  record(*audit, 5);
  const Chain before = Chain::read(open_file(folder / "chain", O_RDONLY).get()).value();
  record(*audit, 1);
  // As if it had died in that write: the head is saved, and the file's place is not.
  Chain crashed = Chain::read(open_file(folder / "chain", O_RDONLY).get()).value();
  crashed.readers = before.readers;
  const std::uintmax_t size = fs::file_size(log);
  audit.reset();
  fs::resize_file(log, size - 40);
  ASSERT_TRUE(crashed.save(open_file(folder / "chain", O_WRONLY).get()));
  EXPECT_THAT(kinds(verify({log}).caveats), ElementsAre("torn-line", "unsigned-tail"));

  record(*open(), 2);
  const Verification result = verify({log});
  EXPECT_TRUE(result.intact);
  EXPECT_THAT(kinds(result.caveats), ElementsAre("records-lost", "torn-line"));
  EXPECT_EQ(result.signed_records, result.records);

  // The declaration excuses that record, and no other.
  Lines changed = lines();
  changed.erase(changed.begin() + 5);
  EXPECT_THAT(kinds(verify({save(changed)}).faults), ElementsAre("gap"));
}

TEST_F(Chains, CountWhatAFullFileDidNotTake) {
  auto audit = open();
  record(*audit, 2);
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{fs::file_size(log) + 100, usual.rlim_max};
  ::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &tight);
  record(*audit, 7);
  const std::string failure = audit->failure();
  ::setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(failure, HasSubstr("cannot write the audit log"));
  audit->tend();
  EXPECT_EQ(audit->failure(), "");
  EXPECT_EQ(audit->totals().records_lost, 7);
  EXPECT_THAT(read_file(log), testing::ContainsRegex("records-lost[^\n]*\"count\":7,"));
  const Verification result = verify({log});
  EXPECT_TRUE(result.intact);
  EXPECT_EQ(result.signed_records, result.records);
}

TEST_F(Chains, RunThroughRotatedFilesInAnyOrderAndEachEndsSigned) {
  record(*open({.max_bytes = 4000, .keep = 3}), 60);
  const std::string name = log;
  EXPECT_FALSE(fs::exists(name + ".4"));
  const Verification result = verify({name, name + ".3", name + ".1", name + ".2"});
  EXPECT_TRUE(result.intact);
  EXPECT_THAT(kinds(result.caveats), ElementsAre("late-start"));
  EXPECT_THAT(kinds(verify({name + ".2"}).caveats), ElementsAre("late-start"));
  EXPECT_THAT(kinds(verify({name + ".1", name + ".3"}).faults), ElementsAre("gap"));
}

TEST_F(Chains, FollowAFileThatWasMovedAway) {
  auto audit = open();
  record(*audit, 2);
  fs::rename(log, folder / "moved");
  audit->tend();
  record(*audit, 2);
  audit.reset();
  EXPECT_EQ(lines().size(), 3);
  EXPECT_EQ(verify({log, folder / "moved"}).caveat_count, 0);
}

TEST_F(Chains, OfSeveralWritersShareAFile) {
  const auto writer = [&] {
    std::vector<Descriptor> files;
    files.push_back(open_audit_file(log, ::getgid()));
    return std::make_unique<AuditLog>(std::move(files), "node", AuditOptions{EvidenceKey::read_private(key)});
  };
  {
    const auto one = writer();
    const auto other = writer();
    for (int turn = 0; turn < 3; ++turn) record(*one, 1), record(*other, 1);
  }
  const Verification result = verify({log, save(lines())});
  EXPECT_EQ(result.chains, 2);
  EXPECT_EQ(result.fault_count + result.caveat_count, 0);
}

}  // namespace
}  // namespace postern
