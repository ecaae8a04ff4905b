// What a release wrote opens whole. Most of it is written again here, and must come out byte for byte.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <zlib.h>

#include "agent/manager/leases/lease_journal.hpp"
#include "agent/manager/lifecycle/orders.hpp"
#include "agent/manager/lifecycle/record.hpp"
#include "common/json_codec.hpp"
#include "evidence/verifier.hpp"
#include "tests/support/scratch.hpp"

namespace postern::test {
namespace {

const fs::path kReleased = POSTERN_SOURCE_DIR "/tests/fixtures/0.1.0";

boost::json::object released_digests() {
  return parse_json(read_file(kReleased / "digests.json")).as_object();
}

TEST(Released, PoliciesKeepTheirDigests) {
  const boost::json::object digests = released_digests();
  ASSERT_EQ(digests.size(), list_directory(kReleased / "policies").size());
  for (const auto& entry : digests) {
    const std::string file(entry.key());
    Parameters parameters;
    from_json(entry.value().at("parameters"), file, parameters);
    const Policy policy = load_policy(read_file(kReleased / "policies" / file), file, parameters);
    EXPECT_EQ(policy_digest(policy), entry.value().at("digest").as_string()) << file;
    EXPECT_TRUE(policy_from_json(policy_to_json(policy)) == policy) << file;
  }
}

TEST(Released, ASandboxsRecord) {
  const Record record = load_record(kReleased).value();
  EXPECT_EQ(policy_digest(record.policy), released_digests().at("every-field.yaml").at("digest").as_string());
  const kubernetes::Scratch scratch;
  save_record(scratch.path, record);
  EXPECT_EQ(read_file(scratch.path / "record.json"), read_file(kReleased / "record.json"));
}

TEST(Released, AWorkersConfiguration) {
  const std::string sent = read_file(kReleased / "configuration");
  const Configuration configuration = decode_configuration(sent);
  EXPECT_EQ(configuration.credentials.at("static").value.reveal(), "throw-away-static-secret");
  EXPECT_EQ(configuration.proxy.value().login.reveal(), "user:throw-away");
  EXPECT_EQ(encode(configuration).reveal(), sent);
}

TEST(Released, AWorkersStateFile) {
  const kubernetes::Scratch scratch;
  const Descriptor file = open_file(scratch.path / "state", O_RDWR | O_CREAT, 0600);
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> packed(gzopen((kReleased / "state.gz").c_str(), "rb"),
                                                             gzclose);
  std::string bytes(std::size_t{32} << 20U, '\0');
  bytes.resize(check(gzread(packed.get(), bytes.data(), bytes.size()), "unpack the state file"));
  ASSERT_TRUE(write_all(file.get(), bytes));

  StateReader state(file.get());
  EXPECT_EQ(state.counters().requests, 2);
  EXPECT_EQ(state.name_of(Address::parse("198.18.0.1").value(), {}), "api.test");
  std::vector<std::string> requests;
  const auto take = [&](const FlowEvent& event) {
    if (event.layer != Layer::http) return;
    requests.push_back(fmt::format("{} {}{} {} {} {} {}", event.method, event.host, event.path, event.status,
                                   event.credentials, reason_name(event.reason), event.unchecked));
  };
  EXPECT_FALSE(state.drain(0, 100, take, [] {}).damaged);
  EXPECT_THAT(requests, testing::ElementsAre("GET api.test/ 200 gateway allowed false"));
}

TEST(Released, ALeaseIsStillItsSandboxs) {
  const kubernetes::Scratch scratch;
  const fs::path file = scratch.path / "leases/one/lease.json";
  make_directory(file.parent_path(), 0700);
  fs::copy(kReleased / "lease.json", file);
  std::vector<std::string> unreadable;
  const auto orphans = LeaseJournal(scratch.path).adopt(unreadable);
  ASSERT_THAT(unreadable, testing::IsEmpty());
  const auto& [entry, lease] = orphans.at(0);
  fs::remove(file);
  entry.save(lease);
  EXPECT_EQ(read_file(file), read_file(kReleased / "lease.json"));
  EXPECT_THAT(orders_for(load_record(kReleased).value(), {}),
              testing::Contains(testing::Field(&Order::identity, lease.order.identity)));
}

TEST(Released, ASignedLogAndItsRunRecord) {
  const Verification verified =
      verify_logs({kReleased / "audit.jsonl"}, {EvidenceKey::read_public(kReleased / "public.pem")},
                  {kReleased / "run.dsse.json"});
  EXPECT_TRUE(verified.intact && verified.signatures_checked);
  EXPECT_EQ(verified.caveat_count, 0);
  EXPECT_EQ(verified.signed_records, std::ranges::count(read_file(kReleased / "audit.jsonl"), '\n'));
}

}  // namespace
}  // namespace postern::test
