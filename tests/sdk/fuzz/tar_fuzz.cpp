// A sandbox chooses the tar stream of its workspace.
#include <cassert>
#include <cstdint>
#include <numeric>

#include "common/error.hpp"
#include "sdk/task/tar_reader.hpp"

namespace {

using namespace postern::harness;  // NOLINT(google-build-using-namespace)

struct PathCheck : TarReader::Visitor {
  void begin(const TarEntry& entry) override {
    for (const char* segment : {"//", "/./", "/../"})
      assert(('/' + entry.path + '/').find(segment) == std::string::npos);
  }
  void content(std::string_view /*bytes*/) override {}
  void end() override {}
};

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
  PathCheck check;
  TarReader reader(check);
  try {
    reader.take(stream);
    reader.finish();
  } catch (const postern::Error&) {  // Most streams are malformed.
  }
  return 0;
}
