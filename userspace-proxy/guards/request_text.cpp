#include "userspace-proxy/guards/request_text.hpp"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "common/base64.hpp"
#include "common/policy/requests/query.hpp"

namespace postern::proxy {
namespace {

// A shorter value, such as a load balancer's "s1", is in most requests by chance. It counts as a whole word
// only.
constexpr std::size_t kMinLengthAnywhere = 8;
constexpr std::size_t kMinParameterLength = 16;
constexpr int kMaxEncodings = 4;

std::string fully_decoded(std::string_view text) {
  std::string plain(text);
  for (int round = 0; round < kMaxEncodings && plain.find('%') != std::string::npos; ++round)
    plain = decode_query_text(plain);
  return plain;
}

std::string folded(std::string text) {
  for (char& c : text) c = c == '+' ? ' ' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// Decodes all of it at each of the four alignments, so Base64 is found wherever it begins.
std::string as_base64_anywhere(std::string text) {
  for (char& c : text) {
    const bool is_digit = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '+' || c == '/';
    if (!is_digit) c = c == '-' ? '+' : c == '_' ? '/' : 'A';
  }
  text += "AAA";
  std::string decoded;
  for (std::size_t start = 0; start < 4; ++start) {
    const std::size_t groups = (text.size() - start) / 4;
    decoded += from_base64(std::string_view(text).substr(start, 4 * groups)).value();
  }
  return decoded;
}

// In linear time, whatever the two hold.
bool has_part(std::string_view text, std::string_view part) {
  return ::memmem(text.data(), text.size(), part.data(), part.size()) != nullptr;
}

// `text` begins and ends with a line break.
bool has_word(std::string_view text, std::string_view word) {
  const auto in_word = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '.' || c == '-';
  };
  for (auto at = text.find(word, 1); at < text.size() - word.size(); at = text.find(word, at + 1)) {
    if (!in_word(text[at - 1]) && !in_word(text[at + word.size()])) return true;
  }
  return false;
}

}  // namespace

RequestText::RequestText(const Head& request, const Fields& more) {
  std::string text = "\n";
  text.append(request.path).append(request.query) += '\n';
  for (const Fields* fields : {&request.fields, &more}) {
    for (const Field& field : *fields) text.append(field.value) += '\n';
  }
  text = fully_decoded(text);
  from_base64_ = folded(fully_decoded(as_base64_anywhere(text)));
  plain_ = folded(std::move(text));
  for (std::string_view query = request.query; !query.empty();) {
    std::string value = folded(fully_decoded(take_query_parameter(query, "&").value));
    if (value.size() >= kMinParameterLength) long_parameters_.push_back(std::move(value));
  }
}

bool RequestText::holds(std::string_view value) const {
  const std::string plain = folded(fully_decoded(value));
  if (plain.size() < kMinLengthAnywhere)
    return !plain.empty() && plain.size() < plain_.size() && has_word(plain_, plain);
  return has_part(plain_, plain) || has_part(from_base64_, plain) ||
         std::ranges::any_of(long_parameters_, [&](const std::string& one) { return has_part(plain, one); });
}

}  // namespace postern::proxy
