// GraphQL documents: one that passes hides no operation that follows it, and its fields are names in it.
#include <algorithm>
#include <cassert>
#include <cstdint>

#include "userspace-proxy/graphql/document.hpp"

namespace postern::proxy::graphql {

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  std::vector<Operation> found, with_more;
  if (read_document(text, found)) return 0;
  for (const Operation& operation : found) {
    assert(!operation.name.empty() && text.find(operation.name) != std::string_view::npos);
  }
  if (read_document(std::string(text) + "\nmutation{added}", with_more)) return 0;
  add_operation(found, Operation::Kind::mutation, "added");
  assert(std::is_permutation(found.begin(), found.end(), with_more.begin(), with_more.end()));
  return 0;
}

}  // namespace postern::proxy::graphql
