#include "agent/host/terminal_text.hpp"

#include <clocale>
#include <cwchar>
#include <cwctype>

#include "common/error.hpp"

namespace postern {

std::string without_ci_commands(std::string_view text, std::string_view escaped_hash) {
  std::string safe;
  std::size_t copied = 0;
  for (std::size_t at = 0; (at = text.find("##", at)) != std::string::npos; ++at) {
    const std::string_view rest = text.substr(at + 2, 9);
    if (!rest.starts_with('[') && !rest.starts_with("vso[") && rest != "teamcity[") continue;
    safe.append(text, copied, at + 1 - copied).append(escaped_hash);
    copied = at + 2;
  }
  return safe.append(text, copied);
}

std::string for_terminal(std::string_view text) {
  static const locale_t kUtf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (kUtf8 == nullptr) return without_ci_commands(printable(text), "\\x23");
  const locale_t earlier = ::uselocale(kUtf8);
  std::string shown;
  while (!text.empty()) {
    wchar_t character = 0;
    std::mbstate_t state{};
    const std::size_t size = std::mbrtowc(&character, text.data(), text.size(), &state);
    const bool letter =
        size > 1 && size <= text.size() && std::iswalnum(static_cast<std::wint_t>(character)) != 0;
    shown += letter ? std::string(text.substr(0, size)) : printable(text.substr(0, 1));
    text.remove_prefix(letter ? size : 1);
  }
  ::uselocale(earlier);
  return without_ci_commands(shown, "\\x23");
}

}  // namespace postern
