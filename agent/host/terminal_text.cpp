#include "agent/host/terminal_text.hpp"

#include <clocale>
#include <cwchar>
#include <cwctype>

#include "common/error.hpp"

namespace postern {

std::string for_terminal(std::string_view text) {
  static const locale_t kUtf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (kUtf8 == nullptr) return printable(text);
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
  return shown;
}

}  // namespace postern
