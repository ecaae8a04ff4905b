// Finds the root fields of every operation in a GraphQL document, without building a tree.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/policy/requests/operation.hpp"

namespace postern::proxy::graphql {

constexpr std::size_t kMaxDepth = 128;
constexpr std::size_t kMaxRootSelections = 1000;        // of operations, and of the fragments spread there
constexpr std::size_t kMaxFragmentSelections = 20'000;  // at the top of all fragments
constexpr std::size_t kMaxOperations = 256;             // that differ
constexpr std::size_t kMaxNameLength = 256;             // of a root field or a persisted query

// Adds it unless it is there. Returns the limit that this would pass, if any.
std::optional<std::string> add_operation(std::vector<Operation>& operations, Operation::Kind kind,
                                         std::string_view name);

// Adds the root fields but __typename, whatever their aliases, directives and type conditions. Returns what
// is wrong, if the text is not an executable document that all servers read in the same way.
std::optional<std::string> read_document(std::string_view text, std::vector<Operation>& operations);

}  // namespace postern::proxy::graphql
