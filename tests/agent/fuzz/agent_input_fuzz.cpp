// What the agent reads besides policies: control requests, settings, secrets and the machine's own tables.
#include <algorithm>
#include <array>
#include <cassert>

#include "agent/control/agent_settings.hpp"
#include "agent/manager/lifecycle/resolver.hpp"
#include "common/host/mounts.hpp"
#include "common/json_codec.hpp"
#include "common/terminal_text.hpp"
#include "common/url/url.hpp"

namespace {

void tolerate_refusal(const auto& read) {
  try {
    read();
  } catch (const postern::Error&) {
    // A clear refusal is a right answer.
  }
}

bool is_control(unsigned char c) {
  return c < ' ' || c == 0x7f;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  std::string written;
  tolerate_refusal(
      [&] { written = postern::encode_json(postern::decode_json<postern::SandboxSettings>(text)); });
  assert(written.empty() ||
         postern::encode_json(postern::decode_json<postern::SandboxSettings>(written)) == written);
  // These fields make it open a file.
  if (std::ranges::none_of(std::array{"upstreamCa", "ca:", "ca\"", "login"},
                           [&](const char* field) { return text.find(field) != std::string_view::npos; })) {
    tolerate_refusal([&] { postern::parse_agent_settings(text, "settings", "/"); });
  }
  tolerate_refusal([&] {
    const postern::Secret secret = postern::clean_secret("name", text);
    // A root key may have several lines. It is refused when a credential would inject it.
    assert(secret.reveal().starts_with("-----BEGIN ") || std::ranges::none_of(secret.reveal(), is_control));
  });
  postern::mount_holding(postern::parse_mounts(text), "/a/b");
  assert(!postern::parse_resolver_files(text, text).servers.empty());
  assert(postern::percent_decode(postern::percent_encode(text)) == text);
  postern::percent_decode(text);
  assert(std::ranges::none_of(postern::for_terminal(text), is_control));
  return 0;
}
