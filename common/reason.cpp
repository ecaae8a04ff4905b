#include "common/reason.hpp"

#include <algorithm>
#include <array>

namespace postern {
namespace {

struct Wording {
  std::string_view identifier = "unknown";
  std::string_view hint;
};

constexpr std::array<Wording, 256> kWordings = [] {
  std::array<Wording, 256> wordings;
#define POSTERN_WORDING(number, name, hint) wordings[number] = {#name, hint};
  POSTERN_REASONS(POSTERN_WORDING)
#undef POSTERN_WORDING
  return wordings;
}();

}  // namespace

std::string reason_name(Reason reason) {
  std::string name(kWordings[static_cast<std::uint8_t>(reason)].identifier);
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string_view reason_hint(Reason reason) {
  return kWordings[static_cast<std::uint8_t>(reason)].hint;
}

}  // namespace postern
