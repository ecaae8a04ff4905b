// Logs as collectors and people keep them.
#include <zlib.h>

#include "evidence/log_reader.hpp"
#include "tests/evidence/unit/scratch_log.hpp"

namespace postern {
namespace {

struct Reading : ScratchLog {
  Reading() { record(*open(), 400); }

  static Lines records_of(const Lines& files) {
    Lines found;
    read_logs(files, [&](const AuditRecord& one) { found.emplace_back(one.line); });
    return found;
  }

  void expect_same(const std::string& file) const {
    EXPECT_EQ(records_of({file}), lines());
    const Verification result = verify({file});
    EXPECT_EQ(result.signed_records, lines().size());
  }
};

TEST_F(Reading, SkipsWhatCollectorsAdd) {
  for (const char* prefix :
       {"[pod/postern-x1/agent] ", "2026-01-31T09:30:00.123456789Z ", "Jan 31 09:30:00 node postern[12]: "}) {
    Lines mixed{"postern: serving at /run/postern/agent.sock",
                R"(postern: warning: {"time":"2026","layer":"tls"})", ""};
    for (const std::string& line : lines()) mixed.push_back(prefix + line);
    expect_same(save(mixed));
  }
  Lines split_up;
  for (const std::string& line : lines()) {
    split_up.push_back("2026-01-31T09:30:00Z stdout P " + line.substr(0, 50));
    split_up.emplace_back("2026-01-31T09:30:00Z stderr F postern: a message");
    split_up.push_back("2026-01-31T09:30:00Z stdout F " + line.substr(50));
  }
  expect_same(save(split_up));
}

TEST_F(Reading, TakesCrlfAMarkUtf16AndGzip) {
  expect_same(save(lines(), "crlf", "\r\n"));
  const std::string text = read_file(log);
  const auto saved = [&](const std::string& bytes) {
    return replace_file(folder / "odd", bytes, 0600), folder / "odd";
  };
  expect_same(saved("\xef\xbb\xbf" + text));
  expect_same(saved(text.substr(0, text.size() - 1)));
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char c : text) little += {c, '\0'}, big += {'\0', c};
  expect_same(saved(little));
  expect_same(saved(big));

  for (const std::string& member : {text.substr(0, 1000), text.substr(1000)}) {
    gzFile file = gzopen((folder / "log.gz").c_str(), "ab");
    gzwrite(file, member.data(), member.size());
    gzclose(file);
  }
  expect_same(folder / "log.gz");
  fs::resize_file(folder / "log.gz", fs::file_size(folder / "log.gz") - 100);
  EXPECT_THROW(records_of({folder / "log.gz"}), Error);
}

TEST_F(Reading, CountsARecordOnceAndRefusesWhatIsNoLog) {
  const Lines all = lines();
  EXPECT_EQ(records_of({save({all.begin() + 100, all.end()}), log}).size(), all.size());
  EXPECT_THROW(records_of({key}), Error);
  EXPECT_THROW(records_of({folder}), Error);
  EXPECT_THAT(records_of({save({})}), testing::IsEmpty());
}

struct Blanks : ScratchLog {
  Blanks() { record(*open(), 3, "a b.test"); }

  // As a runtime would split each line at its first space, of which `kept` is what is left.
  Verification verify_split(const std::string& kept) const {
    Lines parts;
    for (std::string line : lines()) {
      if (const std::size_t space = line.find(' '); space != std::string::npos) {
        parts.push_back("2026-01-31T09:30:00Z stdout P " + line.substr(0, space) + kept);
        line.erase(0, space + 1);
      }
      parts.push_back("2026-01-31T09:30:00Z stdout F " + line + " \t");
    }
    return verify({save(parts, "parts", "\r\n")});
  }
};

TEST_F(Blanks, CountAtTheEndOfAPartButNotOfARecord) {
  const Verification result = verify_split(" ");
  EXPECT_TRUE(result.intact);
  EXPECT_EQ(result.signed_records, lines().size());
  EXPECT_FALSE(verify_split("").intact);
  EXPECT_EQ(verify({save(lines(), "padded", " \t\r\n")}).signed_records, lines().size());
}

}  // namespace
}  // namespace postern
