#include "agent/manager/audit/audit_log.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>

namespace postern {
namespace {

using testing::HasSubstr;

TEST(AuditLog, HoldsRecordsForAStalledReaderThenCountsWhatItLost) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Descriptor reader(ends[0]);
  ::fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  std::vector<Descriptor> files;
  files.emplace_back(ends[1]);
  AuditLog log(std::move(files), "node");
  const auto note = [&](std::size_t bytes) {
    log.write({}, Note{.action = "test", .detail = std::string(bytes, 'x')});
    log.flush();
  };
  const auto read_all = [&] {
    std::string all;
    std::array<char, 65536> buffer{};
    for (ssize_t count = 0; (count = ::read(reader.get(), buffer.data(), buffer.size())) > 0; log.flush())
      all.append(buffer.data(), count);
    return all;
  };
  note(2 * AuditSink::kMaxBacklog);
  EXPECT_EQ(log.failure(), "");
  note(1);
  note(1);
  EXPECT_THAT(log.failure(), HasSubstr("cannot write the audit log"));

  const std::string held = read_all();
  EXPECT_GT(held.size(), 2 * AuditSink::kMaxBacklog);
  EXPECT_EQ(held.find('\n'), held.size() - 1);
  note(1);
  EXPECT_THAT(read_all(), testing::ContainsRegex("\"action\":\"test\".*records-lost.*\"count\":2"));
  EXPECT_EQ(log.failure(), "");
}

}  // namespace
}  // namespace postern
