// A manifest is refused with an Error, or becomes one that a second pass leaves unchanged.
#include <spdlog/spdlog.h>

#include <cassert>
#include <cstdint>

#include "common/error.hpp"
#include "sdk/manifest/manifest.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace postern;  // NOLINT(google-build-using-namespace)
  spdlog::set_level(spdlog::level::off);
  const kubernetes::ManifestRequest request{.policy = {.name = "agent"}, .parameters = {{"host", "a.test"}}};
  std::string once;
  try {
    once = kubernetes::add_sandboxes({reinterpret_cast<const char*>(data), size}, request);
  } catch (const Error&) {
    return 0;
  }
  assert(kubernetes::add_sandboxes(once, request) == once);
  return 0;
}
