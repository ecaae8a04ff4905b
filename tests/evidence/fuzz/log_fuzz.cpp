// The input is read as an audit log and as a run record. Nothing passes as signed but what the release
// signed.
#include <sys/mman.h>
#include <zlib.h>

#include <algorithm>
#include <cassert>

#include "common/error.hpp"
#include "evidence/log_reader.hpp"
#include "evidence/run_anchor.hpp"
#include "evidence/verifier.hpp"

namespace postern {
namespace {

using Lines = std::vector<std::string>;

std::string fixture(const char* name) {
  return fs::path(POSTERN_SOURCE_DIR) / "tests/fixtures/0.1.0" / name;
}

// `mode` is gzopen()'s.
Descriptor file_with(std::string_view bytes, const char* mode) {
  Descriptor file(::memfd_create("log", 0));
  gzFile stream = ::gzopen(path_of(file.get()).c_str(), mode);
  ::gzwrite(stream, bytes.data(), bytes.size());
  ::gzclose(stream);
  return file;
}

std::optional<Lines> lines_of(const std::string& log) {
  try {
    Lines lines;
    LineReader reader(log);
    while (const auto line = reader.next()) lines.emplace_back(*line);
    return lines;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void check_log(const std::string& log, const Lines& lines, const std::vector<EvidenceKey>& keys) {
  static const Lines kGenuine = lines_of(fixture("audit.jsonl")).value();
  std::uint64_t records = 0;
  std::uint64_t forged = 0;
  RecordParser parser;
  for (const std::string& line : lines) {
    assert(line.find('\n') == std::string::npos);
    if (parser.parse(line) != RecordParser::Found::record) continue;
    ++records;
    forged += std::ranges::count(kGenuine, parser.record().line) == 0 ? 1 : 0;
    assert(parser.record().peer().size() + parser.record().sandbox_key().size() > 0);
  }
  if (records == 0) return;
  const Verification found = verify_logs({log}, keys);
  assert(found.records == records && found.intact == found.faults.empty());
  assert(!found.intact || found.signed_records + forged <= records);
  // A key adds checks, and excuses nothing.
  assert(!found.intact || verify_logs({log}, {}).intact);
}

void check_run_record(const std::string& file, const std::vector<EvidenceKey>& keys) {
  static const RunAnchor kGenuine = read_run_anchor(fixture("run.dsse.json"), keys);
  assert(kGenuine.is_signed);
  try {
    const RunAnchor anchor = read_run_anchor(file, keys);
    assert(!anchor.is_signed ||
           (anchor.chain == kGenuine.chain && anchor.seq == kGenuine.seq && anchor.head == kGenuine.head));
  } catch (const Error&) {  // Most inputs are no run record.
  }
}

void check_evidence(std::string_view bytes) {
  static const std::vector kKeys{EvidenceKey::read_public(fixture("public.pem"))};
  const Descriptor plain = file_with(bytes, "wT");
  const std::string path = path_of(plain.get());
  const std::optional<Lines> lines = lines_of(path);
  if (!bytes.starts_with("\x1f\x8b")) assert(lines_of(path_of(file_with(bytes, "w1").get())) == lines);
  if (lines) check_log(path, *lines, kKeys);
  check_run_record(path, kKeys);
}

}  // namespace
}  // namespace postern

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  postern::check_evidence({reinterpret_cast<const char*>(data), size});
  return 0;
}
