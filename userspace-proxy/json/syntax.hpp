// Decides whether text is JSON that every parser reads in the same way.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "userspace-proxy/json/view.hpp"

namespace postern::proxy {

constexpr std::size_t kMaxJsonDepth = 128;
constexpr std::size_t kMaxJsonKeys = 100'000;  // of an object and those around it
constexpr std::size_t kMaxJsonKeyLength = 4096;

// What is wrong, and at which byte. It builds no tree, so its memory does not grow with the text. An outline,
// which takes at most 2 MiB, makes a long document faster to read.
std::optional<std::string> find_json_flaw(std::string_view text, JsonOutline* outline = nullptr);

// Below such a key lies a schema or a tool's input, whose keys are the user's and may differ only in case.
bool holds_users_keys(std::string_view key);

}  // namespace postern::proxy
