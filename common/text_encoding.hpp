// Turns a text file, however an editor saved it, into UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace postern {

// Drops a byte order mark, and converts from UTF-16 or UTF-32 if the mark says so. Other bytes, line ends
// included, stay as they are. Throws Error on broken text, without quoting it. The result is built in one
// buffer, so that no stray copy of a secret is left on the heap.
std::string decode_text(std::string_view bytes);

// Does the same for a stream, but writes U+FFFD for a broken character.
class TextDecoder {
 public:
  // The first piece must hold the whole mark, if there is one.
  void append(std::string_view piece, std::string& text);
  // False if a character was broken, or if the last piece ended inside a character.
  bool intact() const { return !broken_ && held_.empty(); }

 private:
  template <typename Unit>
  void convert(std::string_view bytes, std::string& text);

  void (TextDecoder::*convert_)(std::string_view, std::string&) = nullptr;  // null for UTF-8
  bool started_ = false;
  bool broken_ = false;
  std::string held_;  // the start of a character that the next piece completes
};

}  // namespace postern
