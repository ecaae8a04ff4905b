// Matches request paths against patterns, in every way that an origin might read them.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace postern {

constexpr std::size_t kMaxPathPattern = 1024;

// Ordered, so that the best of several matches is their maximum.
enum class Match : std::uint8_t { no, ambiguous, yes };

// A path as the client sent it, without the query. It keeps a view of the text.
class RequestPath {
 public:
  explicit RequestPath(std::string_view text);

  // False if an origin might take it for any other path: it has a dot segment, a doubled slash, a
  // backslash, a control byte, or a broken, overlong or double encoding.
  bool plain() const { return plain_; }
  // Plain, and with nothing that only some origins take for a delimiter.
  bool has_one_reading() const { return plain_ && quirks_ == 0; }

 private:
  friend class PathPattern;

  std::string_view text_;
  bool plain_ = false;
  unsigned quirks_ = 0;  // the habits of origins that would change how this path is read
};

// `*` stays within a segment and `**` crosses them. Escapes are decoded on both sides, so %2A is a literal
// star. Matching takes time in proportion to the path's length times the pattern's, and does not allocate.
class PathPattern {
 public:
  // Many origins ignore case and a final slash, so a pattern that denies does too.
  enum class Purpose : std::uint8_t { allow, deny };

  // Throws Error if the pattern is longer than kMaxPathPattern.
  PathPattern(std::string_view pattern, Purpose purpose);

  Match match(const RequestPath& path) const;

 private:
  bool matches_reading(std::string_view path, unsigned quirks) const;

  std::vector<std::uint16_t> symbols_;
  Purpose purpose_;
  unsigned quirks_ = 0;
};

}  // namespace postern
