// Splits a GraphQL document into tokens, and refuses text that servers split in different ways.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace postern::proxy::graphql {

// A punctuator stands for itself.
using Token = char;
constexpr Token kName = 'a', kNumber = '0', kString = '"', kSpread = '.', kEnd = 'z', kFlaw = '?';

class Lexer {
 public:
  explicit Lexer(std::string_view document);

  Token token() const { return token_; }
  std::string_view text() const { return {document_.data() + start_, at_ - start_}; }
  // Whether the token is a name after a comment that is not ASCII. graphql-go/graphql finds such a name's end
  // by counting characters as bytes, and so reads some of the text before that end again, as further names.
  bool may_repeat() const { return token_ == kName && wide_comment_; }
  void advance();

  // From now on the token is kFlaw. Only the first flaw is kept. Returns false.
  bool refuse(std::string_view flaw);
  // What is wrong, and at which byte.
  std::string flaw() const;

 private:
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < document_.size() ? document_[at_ + ahead] : '\0';
  }
  bool take(std::string_view word);
  bool take_digits();
  bool take_text_character();
  std::uint32_t take_hex(std::size_t least, std::size_t most);
  bool take_escape();
  bool take_comment();
  bool line_end_is_quoted();
  bool take_number();
  bool take_string();
  bool take_block_string();

  std::string_view document_;
  std::size_t start_ = 0;
  std::size_t at_ = 0;
  Token token_ = kEnd;
  std::string_view flaw_;

  // Of the comments just before the token.
  bool wide_comment_ = false;
  bool bracket_in_comment_ = false;

  // For line_end_is_quoted().
  std::size_t counted_ = 0;
  bool odd_quotes_ = false;
  bool odd_triple_quotes_ = false;
};

}  // namespace postern::proxy::graphql
