// The tar streams of real programs, and those of a hostile sandbox.
#include "common/error.hpp"
#include "sdk/task/tree.hpp"
#include "tests/sdk/task/scene.hpp"

namespace postern::test {
namespace {

class Tar : public Scene {
 protected:
  // Returns the folder.
  fs::path unpack(std::string_view stream, std::size_t step = 4096) {
    const fs::path target = folder / fmt::format("unpacked{}", ++count_);
    make_directory(target, 0755);
    harness::TreeWriter writer(target);
    harness::TarReader reader(writer);
    for (std::size_t at = 0; at < stream.size(); at += step) reader.take(stream.substr(at, step));
    reader.finish();
    return target;
  }

  // Each entry is "name, type, link's target", in Python.
  std::string craft(const std::string& entries) {
    return sh(R"(python3 -c 'import sys, tarfile
with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", format=tarfile.GNU_FORMAT) as tar:
  for name, kind, target in [)" +
              entries + R"(]:
    entry = tarfile.TarInfo(name); entry.type = kind.encode(); entry.linkname = target; tar.addfile(entry)')");
  }

 private:
  int count_ = 0;
};

TEST_F(Tar, ReadsEachFormatAtAnySplit) {
  sh(R"(long=$(printf '%090d' 1); mkdir -p tree/$long/$long; cd tree
        seq 1000 >$long/$long/$long; echo x >run; chmod +x run; ln run twin; ln -s $long/$long far; : >empty)");
  const harness::Tree expected = harness::read_tree(folder / "tree");
  ASSERT_EQ(expected.size(), 5);
  for (const char* format : {"gnu", "pax"}) {
    const std::string stream = sh(fmt::format("tar -C tree --format {} -cf - .", format));
    for (const std::size_t step : {1, 511, 100000})
      EXPECT_TRUE(harness::read_tree(unpack(stream, step)) == expected);
    EXPECT_THAT(failure_of([&] { unpack(stream.substr(0, 1536)); }), HasSubstr("cut short"));
  }
}

TEST_F(Tar, RefusesWhatIsNoTree) {
  EXPECT_TRUE(fs::exists(unpack(craft(R"(("a/b", "0", ""), ("c", "1", "a/b"))")) / "c"));
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"(("../escaped", "0", ""))", "not within the tree"},
      {fmt::format(R"(("{}/escaped", "0", ""))", folder.native()), "not within the tree"},
      {R"(("a", "2", ".."), ("a/escaped", "0", ""))", "comes twice"},
      {R"(("a", "2", "../escaped"), ("./a", "0", ""))", "comes twice"},
      {R"(("a/b", "0", ""), ("a", "2", ".."))", "comes twice"},
      {R"(("a", "1", "../outside"))", "not within the tree"},
      {R"(("a", "1", "absent"))", "no earlier file"},
      {R"((".", "2", ".."))", "has no name"},
      {R"(("a", "S", ""))", "unknown type"},
      {R"(("a/" * 300 + "a", "0", ""))", "deep"},
      {R"(("a" * 100000, "0", ""))", "too long"}};
  for (const auto& [entries, cause] : cases) {
    const std::string stream = craft(entries);
    EXPECT_THAT(failure_of([&] { unpack(stream); }), HasSubstr(cause)) << entries;
  }
  EXPECT_FALSE(fs::exists(folder / "escaped"));
}

TEST_F(Tar, RefusesAHugeFileByItsHeader) {
  const std::string head = sh("truncate -s 5G huge; tar -cf - huge | head -c 512");
  EXPECT_THAT(failure_of([&] { unpack(head); }), HasSubstr("over the limit of 4 GiB"));
}

}  // namespace
}  // namespace postern::test
