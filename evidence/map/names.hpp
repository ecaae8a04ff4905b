// The words of a map: those of a command, the names that things are grouped under, and amounts.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "evidence/shown_text.hpp"

namespace postern::map {

constexpr std::size_t kMaxTime = 32, kMaxWordLength = 64, kMaxNameLength = 160;

// One word of a shell's command.
std::string shell_word(std::string_view text);

// "cdn.example" for "a.b.cdn.example", and "192.0.2.0/24" for an address. Anything else is its own family.
std::string family_of(std::string_view host);
// "build" for "build-7d9f8b6c5-x2kqz": the name without the parts that were generated.
std::string_view stem_of(std::string_view name);

std::string with_commas(std::uint64_t number);
std::string counted(std::uint64_t number, std::string_view one, std::string_view many);
std::string in_units(std::uint64_t bytes);

}  // namespace postern::map
