#include "common/policy/provider_fields.hpp"

#include <array>

#include "common/error.hpp"
#include "common/providers/list.hpp"

namespace postern {

std::span<const std::string_view> provider_kinds() {
#define POSTERN_KIND(name) descriptors::name().kind,
  static const std::array kKinds{POSTERN_PROVIDERS(POSTERN_KIND)};
#undef POSTERN_KIND
  return kKinds;
}

const ProviderDescriptor& describe_provider(std::string_view kind) {
#define POSTERN_MATCH(name) \
  if (descriptors::name().kind == kind) return descriptors::name();
  POSTERN_PROVIDERS(POSTERN_MATCH)
#undef POSTERN_MATCH
  throw Error("there is no provider of the kind {}", printable(kind));
}

std::span<const ProviderField> fields_of_provider(std::string_view kind) {
  return describe_provider(kind).fields;
}

int permission_rank(std::string_view level) {
  if (level == "read") return 1;
  if (level == "write") return 2;
  return level == "admin" ? 3 : 0;
}

}  // namespace postern
