// Reads query strings, and matches them against conditions in every way that an origin might read them.
#pragma once

#include <string>
#include <string_view>

#include "common/policy/policy.hpp"
#include "common/policy/requests/path.hpp"

namespace postern {

// Both are still percent-encoded.
struct QueryParameter {
  std::string_view name;
  std::string_view value;
};

// Removes the first parameter from `query`, and the separator after it.
QueryParameter take_query_parameter(std::string_view& query, std::string_view separators);

constexpr int kBrokenQueryEscape = -1;
// Removes the first byte or escape from `text`, which is not empty, and returns it decoded.
int take_query_byte(std::string_view& text);
// With its escapes decoded. One that is broken stays as it is.
std::string decode_query_text(std::string_view text);

// Could some origin take the encoded name `sent` for `name`? Many ignore case, read "a[]" and "[a]" as "a",
// drop leading spaces, and turn dots and spaces into underscores.
bool query_name_reads_as(std::string_view sent, std::string_view name);

// `query` is as the client sent it, with its question mark. In a pattern `*` is any text, and escapes are
// decoded. Does not allocate.
Match match_query(const QueryCondition& condition, std::string_view query, PathPattern::Purpose purpose);

}  // namespace postern
