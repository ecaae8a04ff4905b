// Reads an HTTP/2 block of fields as a head, and refuses what HTTP/1 could not carry with the same meaning.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

// Fields, with the text that they point into.
class FieldBlock {
 public:
  void add(std::string_view name, std::string_view value);
  bool empty() const { return fields_.empty(); }
  void clear();
  // Gives the fields away, as views that last until clear().
  Fields take();

 private:
  std::string text_;
  Fields fields_;  // of which only the sizes count until take(), since the text moves as it grows
};

// Each finds the block's fields, pseudo-fields included, in `head.fields`, and returns what is wrong or
// nothing. nghttp2 has checked their order, their characters and that none is missing or repeated.
std::string_view read_http2_request(Head& head);
std::string_view read_http2_reply(Head& head);

}  // namespace postern::proxy
