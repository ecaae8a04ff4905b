#include "evidence/map/names.hpp"

#include <algorithm>
#include <array>

#include "common/address.hpp"
#include "common/error.hpp"

namespace postern::map {
namespace {

constexpr std::string_view kDigits = "0123456789";

std::string subnet_of(Address address) {
  const std::uint8_t bits = address.is_v4() ? 120 : 64;
  std::fill(address.bytes.begin() + bits / 8, address.bytes.end(), 0);
  return Cidr{address, bits}.text();
}

// As "co.uk" is. A wrong guess only makes a group wider or narrower.
bool is_country_registry(std::string_view domain) {
  constexpr std::array<std::string_view, 7> kKinds{"ac.", "co.", "com.", "edu.", "gov.", "net.", "org."};
  return std::ranges::any_of(kKinds, [&](std::string_view kind) {
    return domain.starts_with(kind) && domain.size() == kind.size() + 2;
  });
}

// Kubernetes ends a pod's name with five characters, of which none is a vowel.
bool looks_generated(std::string_view part) {
  return part.find_first_of(kDigits) != std::string_view::npos ||
         (part.size() == 5 && part.find_first_of("aeiouy") == std::string_view::npos);
}

}  // namespace

std::string shell_word(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@";
  if (!text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos) return std::string(text);
  const auto is_awkward = [](char c) { return c < ' ' || c > '~' || c == '\'' || c == '\\'; };
  if (std::ranges::none_of(text, is_awkward)) return fmt::format("'{}'", text);
  std::string word = "$'";
  for (const char c : text) {
    word += is_awkward(c) ? fmt::format("\\x{:02x}", static_cast<unsigned char>(c)) : std::string(1, c);
  }
  return word + "'";
}

std::string family_of(std::string_view host) {
  if (const auto address = Address::parse(host)) return subnet_of(*address);
  std::size_t labels = 0;
  for (std::size_t at = host.size(); at-- > 0;) {
    if (host[at] != '.' || ++labels < 2) continue;
    if (!is_country_registry(host.substr(at + 1))) return std::string(host.substr(at + 1));
  }
  return std::string(host);
}

std::string_view stem_of(std::string_view name) {
  for (std::size_t cut = 0; (cut = name.find_last_of("-_.@")) != std::string_view::npos && cut > 0;) {
    if (!looks_generated(name.substr(cut + 1))) break;
    name = name.substr(0, cut);
  }
  const std::size_t last = name.find_last_not_of(kDigits);
  return last == std::string_view::npos ? name : name.substr(0, last + 1);
}

std::string with_commas(std::uint64_t number) {
  std::string text = std::to_string(number);
  for (std::size_t at = text.size(); at > 3;) text.insert(at -= 3, ",");
  return text;
}

std::string counted(std::uint64_t number, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", with_commas(number), number == 1 ? one : many);
}

std::string in_units(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::string_view kPrefixes = "KMGTPE";
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t prefix = 0;
  while (amount >= 1024) amount /= 1024, ++prefix;
  return fmt::format("{:.{}f} {}iB", amount, amount < 10 ? 1 : 0, kPrefixes[prefix]);
}

}  // namespace postern::map
