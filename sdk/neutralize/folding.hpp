// Gives one spelling to all the names that some file system takes for the same.
#pragma once

#include <string>
#include <string_view>

namespace postern::neutral {

// Lower case, without the invisible characters that HFS+ and ext4's casefold skip, nor the dots and spaces
// that Windows drops from the end. A byte of broken UTF-8 stands for itself.
std::u32string fold(std::string_view name);

}  // namespace postern::neutral
