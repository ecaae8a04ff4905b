// Turns a text file, however an editor saved it, into UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace postern {

// Drops a byte order mark, and converts from UTF-16 or UTF-32 if the mark says so. Other bytes, line ends
// included, stay as they are. Throws Error on broken text, without quoting it. The result is built in one
// buffer, so that no stray copy of a secret is left on the heap.
std::string decode_text(std::string_view bytes);

}  // namespace postern
