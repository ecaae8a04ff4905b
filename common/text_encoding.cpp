#include "common/text_encoding.hpp"

#include <boost/endian/arithmetic.hpp>
#include <boost/locale/utf.hpp>
#include <cstring>
#include <utility>

#include "common/error.hpp"
#include "common/utf8.hpp"

namespace postern {

// Boost.Locale's codec needs no file. iconv loads a module, which a confined process cannot do.
template <typename Unit>
void TextDecoder::convert(std::string_view bytes, std::string& text) {
  namespace utf = boost::locale::utf;
  if (!held_.empty()) bytes = held_.append(bytes);
  text.reserve(text.size() + 2 * bytes.size());
  while (bytes.size() >= sizeof(Unit)) {
    const auto* const first = reinterpret_cast<const Unit*>(bytes.data());
    const Unit* next = first;
    const std::size_t units = bytes.size() / sizeof(Unit);
    const utf::code_point point = utf::utf_traits<typename Unit::value_type>::decode(next, first + units);
    if (point == utf::incomplete) break;
    const bool valid = point != utf::illegal;
    broken_ = broken_ || !valid;
    append_utf8(text, valid ? point : 0xfffd);
    bytes.remove_prefix(sizeof(Unit) * (valid ? static_cast<std::size_t>(next - first) : 1));
  }
  held_ = std::string(bytes);
}

void TextDecoder::append(std::string_view piece, std::string& text) {
  if (!std::exchange(started_, true)) {
    using std::string_view_literals::operator""sv;
    for (const auto& [mark, converter] :
         {std::pair("\xff\xfe\0\0"sv, &TextDecoder::convert<boost::endian::little_uint32_t>),
          std::pair("\0\0\xfe\xff"sv, &TextDecoder::convert<boost::endian::big_uint32_t>),
          std::pair("\xff\xfe"sv, &TextDecoder::convert<boost::endian::little_uint16_t>),
          std::pair("\xfe\xff"sv, &TextDecoder::convert<boost::endian::big_uint16_t>)}) {
      if (!piece.starts_with(mark)) continue;
      convert_ = converter;
      piece.remove_prefix(mark.size());
      break;
    }
    while (convert_ == nullptr && piece.starts_with("\xef\xbb\xbf")) piece.remove_prefix(3);
  }
  if (convert_ == nullptr) {
    text += piece;
  } else {
    (this->*convert_)(piece, text);
  }
}

std::string decode_text(std::string_view bytes) {
  std::string text;
  TextDecoder decoder;
  decoder.append(bytes, text);
  if (!decoder.intact()) {
    ::explicit_bzero(text.data(), text.size());
    throw Error("the text is marked as UTF-16 or UTF-32 but is cut short or broken: save it as UTF-8");
  }
  return text;
}

}  // namespace postern
