#include "common/policy/maskable.hpp"

#include <algorithm>
#include <cctype>

#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::size_t kMinMaskedLength = 12;
constexpr std::size_t kMinMaskedWordLength = 16;

}  // namespace

bool signs_with(const Policy& policy, const Credential& credential) {
  return std::ranges::any_of(policy.egress, [&](const EgressRule& rule) {
    return std::ranges::any_of(rule.inject, [&](const Injection& injection) {
      return injection.kind == Injection::Kind::sigv4 && injection.credential == credential.name;
    });
  });
}

bool is_too_short_to_mask(std::string_view value) {
  value = value.substr(0, value.find_last_not_of('=') + 1);
  if (value.size() < kMinMaskedLength) return true;
  const auto lacks = [](std::string_view text, std::string_view characters) {
    return text.find_first_of(characters) == std::string_view::npos;
  };
  const bool is_letters = std::ranges::all_of(value, [](unsigned char c) { return std::isalpha(c) != 0; });
  const bool is_word = is_letters && (lacks(value.substr(1), "ABCDEFGHIJKLMNOPQRSTUVWXYZ") ||
                                      lacks(value, "abcdefghijklmnopqrstuvwxyz"));
  const bool is_number = value.find_first_not_of("0123456789") == std::string_view::npos;
  return value.size() < kMinMaskedWordLength && (is_word || is_number);
}

void require_maskable(const Policy& policy, const Credential& credential, std::string_view value) {
  if (!credential.unmasked) require_maskable(credential.name, signs_with(policy, credential), value);
}

void require_maskable(std::string_view credential, bool signs, std::string_view value) {
  bool too_short = is_too_short_to_mask(value);
  // ACCESS_KEY_ID:SECRET_ACCESS_KEY[:SESSION_TOKEN], of which the first is public.
  while (signs && value.find(':') != std::string_view::npos) {
    value.remove_prefix(value.find(':') + 1);
    const std::string_view part = value.substr(0, value.find(':'));
    too_short = too_short || (!part.empty() && is_too_short_to_mask(part));
  }
  if (!too_short) return;
  throw Error(
      "the credential \"{}\" is too short to mask without damaging downloads: use {} characters or more ({} "
      "for a plain word or number), or give it `mask: false`",
      credential, kMinMaskedLength, kMinMaskedWordLength);
}

}  // namespace postern
