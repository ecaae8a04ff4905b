// A sandbox chooses the tar stream of its workspace.
#include <cassert>
#include <cstdint>
#include <numeric>
#include <set>

#include "common/error.hpp"
#include "sdk/task/tar_reader.hpp"

namespace {

using namespace postern::harness;  // NOLINT(google-build-using-namespace)

// Checks that the entries make a tree, and writes down all that it is shown.
struct TreeCheck : TarReader::Visitor {
  void begin(const TarEntry& entry) override {
    for (const char* segment : {"//", "/./", "/../"})
      assert(('/' + entry.path + '/').find(segment) == std::string::npos);
    for (const std::string& leaf : leaves) assert(!(entry.path + '/').starts_with(leaf + '/'));
    if (entry.kind == TarEntry::Kind::hard_link) assert(leaves.contains(entry.target));
    if (entry.kind != TarEntry::Kind::folder) leaves.insert(entry.path);
    shown += entry.path + '\n' + entry.target + '\n';
  }
  void content(std::string_view bytes) override { shown += bytes; }
  void end() override { shown += '\n'; }

  std::set<std::string> leaves;
  std::string shown;
};

std::string read_in_pieces(std::string_view stream, std::size_t piece) {
  TreeCheck check;
  TarReader reader(check);
  try {
    for (std::size_t at = 0; at < stream.size(); at += piece) reader.take(stream.substr(at, piece));
    reader.finish();
  } catch (const postern::Error& error) {
    check.shown += error.what();
  }
  return check.shown;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string stream(reinterpret_cast<const char*>(data), size);
  // Few mutations would get past the checksums.
  for (std::size_t at = 0; at + kTarBlock <= size; at += kTarBlock) {
    if (stream.compare(at + 257, 5, "ustar") != 0) continue;
    stream.replace(at + 148, 8, 8, ' ');
    const auto* header = reinterpret_cast<const unsigned char*>(&stream[at]);
    stream.replace(at + 148, 6, fmt::format("{:06o}", std::accumulate(header, header + kTarBlock, 0U)));
  }
  assert(read_in_pieces(stream, size) == read_in_pieces(stream, 101));
  return 0;
}
