// What an API server sends: a refusal's body, an exec message, a command's output, or a node's log.
#include <cassert>
#include <cstdint>

#include "kube-client/client.hpp"
#include "sdk/backends/kubernetes/end_mark.hpp"
#include "sdk/holder/evidence_collector.hpp"

namespace {

using namespace postern;  // NOLINT(google-build-using-namespace)

void require_printable(std::string_view text) {
  assert(printable(text) == text);
}

auto read_in_pieces(std::string_view bytes, std::size_t size) {
  harness::EndMark mark("^end");
  harness::EvidenceCollector collector("uid");
  std::string output;
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    output += mark.pass(bytes.substr(at, size));
    collector.take(bytes.substr(at, size));
  }
  assert(bytes.starts_with(output));
  return std::tuple(output, mark.status(), collector.evidence().audit, collector.evidence().run_record);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  require_printable(kube::ApiRefusal(500, kube::status_message(bytes)).what());
  try {
    const std::optional<kube::ExecFrame> frame = kube::parse_exec_frame(bytes);
    assert(!frame || frame->kind == kube::ExecFrame::Kind::exit || frame->bytes == bytes.substr(1));
    assert(!frame || frame->status >= 0);
  } catch (const Error& error) {
    require_printable(error.what());
  }
  assert(read_in_pieces(bytes, 1 + size % 7) == read_in_pieces(bytes, size + 1));
  return 0;
}
