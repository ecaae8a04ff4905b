#include "agent/manager/credentials/issuer.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "common/policy/provider_fields.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

namespace json = boost::json;
using Type = ProviderField::Type;

constexpr std::string_view kMark = "${namespace}";

json::object block_for(const Issuer& issuer, const std::string& space) {
  std::string text = issuer.provider;
  for (std::size_t at = 0; (at = text.find(kMark, at)) != std::string::npos;) {
    if (!is_namespace(space)) throw Error("the issuer {} is for pods only", issuer.name);
    text.replace(at, kMark.size(), space);
  }
  return json::parse(text).as_object();
}

// `*` stays within a segment, and a last segment of `**` takes all below.
bool matches(const json::value& pattern, const json::value& name) {
  std::string text(pattern.as_string());
  const bool deep = text == "**" || text.ends_with("/**");
  if (deep) text.pop_back();
  return ::fnmatch(text.c_str(), name.as_string().c_str(), FNM_PATHNAME | (deep ? FNM_LEADING_DIR : 0)) == 0;
}

bool is_within_scope(Type type, const json::value& asked, const json::value& most) {
  switch (type) {
    case Type::count:
    case Type::amount:
    case Type::duration:
      return asked.to_number<double>() <= most.to_number<double>();
    case Type::path:
      return matches(most, asked);
    case Type::texts:
    case Type::repositories:
      return std::ranges::all_of(asked.as_array(), [&](const json::value& item) {
        return std::ranges::any_of(most.as_array(), [&](const json::value& allowed) {
          return type == Type::texts ? allowed == item : matches(allowed, item);
        });
      });
    case Type::permissions:
      return std::ranges::all_of(asked.as_object(), [&](const json::key_value_pair& permission) {
        const json::value* level = most.as_object().if_contains(permission.key());
        return level != nullptr &&
               permission_rank(permission.value().as_string()) <= permission_rank(level->as_string());
      });
    default:
      return asked == most;
  }
}

std::string shown(const json::value& value) {
  return value.is_double() ? fmt::format("{}", value.get_double()) : json::serialize(value);
}

}  // namespace

bool is_namespace(std::string_view text) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

std::vector<std::string> key_patterns_of(const Issuer& issuer) {
  const json::object block = json::parse(issuer.provider).as_object();
  std::vector<std::string> patterns;
  for (const ProviderField& field : fields_of_provider(block.at("kind").as_string())) {
    if (field.type != Type::secret || !block.contains(field.name)) continue;
    const std::string path = issuer.folder / block.at(field.name).as_string().c_str();
    std::string& pattern = patterns.emplace_back();
    for (std::string_view rest = path; !rest.empty();) {
      const bool is_mark = rest.starts_with(kMark);
      // A backslash before a slash would match nothing.
      pattern += is_mark ? "[a-z0-9-]*" : fmt::format("{}{}", rest[0] == '/' ? "" : "\\", rest[0]);
      rest.remove_prefix(is_mark ? kMark.size() : 1);
    }
  }
  return patterns;
}

IssuedProvider apply_issuer(const std::vector<Issuer>& issuers, const std::string& asked,
                            const std::string& space) {
  const json::object wishes = json::parse(asked).as_object();
  const std::string name(wishes.at("issuer").as_string());
  const auto issuer = std::ranges::find(issuers, name, &Issuer::name);
  if (issuer == issuers.end())
    throw Error("there is no issuer {}: only an agent's settings define them", quote(name));
  // Whoever adds a sandbox that is no pod is root.
  if (!space.empty() &&
      std::ranges::count(issuer->namespaces, space) + std::ranges::count(issuer->namespaces, "*") == 0)
    throw Error("the issuer {} is not for the namespace {}", name, quote(space));

  json::object block = block_for(*issuer, space);
  const std::string kind(block.at("kind").as_string());
  if (wishes.contains("kind") && wishes.at("kind") != block.at("kind"))
    throw Error("the issuer {} is a {}", name, kind);
  IssuedProvider result;
  for (const ProviderField& field : fields_of_provider(kind)) {
    const json::value* most = block.if_contains(field.name);
    if (field.type == Type::secret && most != nullptr)
      result.key_files.emplace(field.name, issuer->folder / most->as_string().c_str());
    if (field.part == ProviderField::Part::connection) continue;
    const json::value* wish = wishes.if_contains(field.name);
    if (wish == nullptr && field.required) throw Error("it needs {}.{} beside its issuer", kind, field.name);
    if (wish == nullptr) continue;
    if (most != nullptr && !is_within_scope(field.type, *wish, *most))
      throw Error("it asks for {} {}, and the issuer {} allows {}", field.name, shown(*wish), name,
                  shown(*most));
    block[field.name] = *wish;
  }
  result.provider = json::serialize(block);
  return result;
}

}  // namespace postern
