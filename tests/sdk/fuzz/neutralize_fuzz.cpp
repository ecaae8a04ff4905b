// A hostile checkout chooses its names, its .env files, and git's settings and logs.
#include <cassert>
#include <cstdint>

#include "common/error.hpp"
#include "common/git/git_settings.hpp"
#include "sdk/neutralize/git_logins.hpp"
#include "sdk/neutralize/patterns.hpp"
#include "sdk/neutralize/tool_settings.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace neutral = postern::neutral;
  const std::string text(reinterpret_cast<const char*>(data), size);
  if (const auto remedy = neutral::disarm_variables(text))
    assert(!neutral::disarm_variables(*remedy->new_content));
  for (const auto drop : {neutral::drop_login, neutral::drop_logins_in_text}) {
    std::string cleaned = text;
    const bool had_login = drop(cleaned);
    assert(had_login ? cleaned.size() < size : cleaned == text);
  }

  static const neutral::Patterns kExact({});
  static const neutral::Patterns kAnyCase({.any_case = true});
  const std::string path = text.substr(0, 100);
  assert(!kExact.covers(path) || kAnyCase.covers(path));

  std::vector<neutral::GitSetting> settings;
  try {
    settings = neutral::parse_git_config(text);
  } catch (const postern::Error&) {
    return 0;
  }
  std::erase_if(settings, [](const neutral::GitSetting& setting) { return !neutral::is_harmless(setting); });
  const std::string written = neutral::format_git_config(settings);
  assert(neutral::format_git_config(neutral::parse_git_config(written)) == written);
  return 0;
}
