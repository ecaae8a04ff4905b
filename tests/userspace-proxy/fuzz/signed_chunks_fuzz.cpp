// However a body of signed chunks is cut into pieces, it has the same fate, and only its signatures change.
#include <algorithm>
#include <cassert>

#include "userspace-proxy/sigv4/chunks.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxHeld = 4096;

struct Outcome {
  std::string sent;
  bool refused = false;

  bool operator==(const Outcome&) const = default;
};

Outcome sign(std::string_view body, bool has_trailer, std::size_t piece, std::string_view seed = "seed") {
  std::size_t held = 0;
  Outcome outcome;
  const ByteSink origin = [&](std::string_view bytes) { outcome.sent += bytes; };
  bool& refused = outcome.refused;
  {
    sigv4::ChunkSigner signer(
        {sigv4::Keys::parse("id:secret").value(), {"region", "s3"}, "20260101T000000Z", seed}, has_trailer,
        held);
    for (; !body.empty() && !refused; body.remove_prefix(std::min(piece, body.size()))) {
      refused = signer.on_body(body.substr(0, piece), kMaxHeld, origin).has_value();
      assert(held <= kMaxHeld);
    }
    refused = refused || signer.on_end(origin).has_value();
  }
  assert(held == 0);
  return outcome;
}

// Each changed byte is within a signature, which follows its name or a blank.
void check_changes(std::string_view body, std::string_view sent) {
  for (std::size_t at = 0; at < sent.size(); ++at) {
    if (body[at] == sent[at]) continue;
    const std::size_t before = sent.find_last_not_of("0123456789abcdef", at);
    assert(at - before <= sigv4::kSignatureSize && std::string_view("=: \t").find(sent[before]) != sent.npos);
  }
}

void check(std::string_view body, bool has_trailer) {
  const Outcome whole = sign(body, has_trailer, SIZE_MAX);
  assert(whole == sign(body, has_trailer, 1) && whole == sign(body, has_trailer, 37));
  assert(whole.refused ? whole.sent.size() <= body.size() : whole.sent.size() == body.size());
  check_changes(body, whole.sent);
  // No signature depends on those that it replaces.
  assert(whole.refused ||
         sign(sign(body, has_trailer, SIZE_MAX, "other").sent, has_trailer, SIZE_MAX) == whole);
}

}  // namespace
}  // namespace postern::proxy

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const bool has_trailer : {false, true})
    postern::proxy::check({reinterpret_cast<const char*>(data), size}, has_trailer);
  return 0;
}
