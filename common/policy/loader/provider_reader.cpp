#include "common/policy/loader/provider_reader.hpp"

#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <map>
#include <set>

#include "common/policy/host.hpp"
#include "common/policy/loader/values.hpp"
#include "common/policy/provider_fields.hpp"
#include "common/url/url.hpp"

namespace postern {
namespace {

namespace json = boost::json;
using Type = ProviderField::Type;
using Part = ProviderField::Part;

constexpr std::size_t kMaxText = 1024;
constexpr std::size_t kMaxItems = 500;  // GitHub's own limit on a token's repositories
constexpr std::int64_t kMinDuration = 5;
constexpr std::int64_t kMaxDuration = 30 * 86400;
constexpr std::int64_t kMaxTimeout = 60;
constexpr std::int64_t kMaxDelay = 60;

std::string read_url(const YamlNode& node, bool is_base) {
  // The whole URL is never quoted, as it may hold a password.
  static const RE2 kPath(R"([\w.~%:+=/-]*)");
  const std::string_view text = trim(node.text());
  if (!to_lower(text).starts_with("https://"))
    node.fail("must begin with https://: a root key goes only over TLS");
  std::optional<Url> url = Url::parse(text);
  if (!url || !RE2::FullMatch(url->path + url->query + url->fragment, kPath) || text.size() > kMaxText)
    node.fail("write https://HOST[:PORT][/PATH], with no user, query, fragment or parameter");
  const auto name = Address::parse(url->host) ? url->host : normalize_host(url->host);
  if (!name) node.fail("{} is not a host's name or address", quote(url->host));
  if (url->port == 0) node.fail("what follows the host is not a port from 1 to 65535");
  url->host = *name;
  while (is_base && url->path.ends_with('/')) url->path.pop_back();
  std::string authority = url->authority();
  if (url->port == 443) authority.erase(authority.rfind(':'));
  return fmt::format("https://{}{}", authority, url->path);
}

class BlockReader {
 public:
  // With no parameters, it reads an issuer's.
  BlockReader(std::string_view kind, const YamlNode& block, ParameterSet* parameters)
      : kind_(kind), block_(block), parameters_(parameters) {}

  json::object read(const std::optional<YamlNode>& issuer) {
    refuse_unknown_fields();
    result_["kind"] = kind_;
    if (issuer) result_["issuer"] = read_identifier(*issuer);
    for (const ProviderField& field : fields_of_provider(kind_)) {
      const bool applies =
          is_issuer() ? field.part != Part::choice : !issuer || field.part != Part::connection;
      const std::string name = name_of(field);
      const auto node = applies && field.required ? block_.require(name) : block_.find(name);
      if (!node) continue;
      if (!applies)
        node->fail("{}", is_issuer() ? "is for the policy to choose" : "is the issuer's to set: remove it");
      takes_parameters_ = field.part != Part::connection;
      result_[field.name] = value(field, *node);
    }
    try {
      if (const auto complete = describe_provider(kind_).complete; complete != nullptr && !issuer)
        complete(result_, is_issuer());
    } catch (const Error& error) {
      block_.fail("{}", error.what());
    }
    return std::move(result_);
  }

 private:
  bool is_issuer() const { return parameters_ == nullptr; }

  std::string name_of(const ProviderField& field) const {
    return std::string(field.name) + (is_issuer() && field.type == Type::secret ? "File" : "");
  }

  void refuse_unknown_fields() const {
    std::vector<std::string> names;
    if (!is_issuer()) names.emplace_back("issuer");
    for (const ProviderField& field : fields_of_provider(kind_)) names.push_back(name_of(field));
    const std::vector<std::string_view> known(names.begin(), names.end());
    for (const YamlNode& key : block_.keys()) {
      if (std::ranges::count(known, key.text()) > 0) continue;
      const std::string suggestion = suggest_name(key.text(), known);
      if (!suggestion.empty()) key.fail("unknown field {}{}", quote(key.text()), suggestion);
      key.fail("unknown field {}: the fields here are {}", quote(key.text()), fmt::join(known, ", "));
    }
  }

  // What is incomplete is checked once its parameters, or its namespace, are known.
  Expansion expand(const YamlNode& node) const {
    Expansion result{std::string(trim(node.text()))};
    if (is_issuer()) {
      std::string rest = result.text;
      result.complete = RE2::GlobalReplace(&rest, R"(\$\{namespace\})", "") == 0;
      if (rest.find("${") != std::string::npos) node.fail("an issuer has only the parameter ${{namespace}}");
    } else if (takes_parameters_) {
      result = parameters_->expand(node, result.text);
    } else if (result.text.find("${") != std::string::npos) {
      node.fail("cannot take a parameter: it decides where a root key goes, or as whom");
    }
    if (result.text.empty()) node.fail("is empty: fill it in, or remove the field");
    if (result.text.size() > kMaxText) node.fail("longer than the limit of {} bytes", kMaxText);
    if (printable(result.text) != result.text)
      node.fail("{} has a control character, or one past ASCII", quote(result.text));
    return result;
  }

  static std::vector<YamlNode> items(const YamlNode& node) {
    std::vector<YamlNode> found = node.is_list() || node.is_null() ? node.items() : std::vector{node};
    if (found.empty()) node.fail("the list is empty, which a provider would read as no limit: fill it in");
    if (found.size() > kMaxItems) node.fail("more than the limit of {}", kMaxItems);
    return found;
  }

  json::value value(const ProviderField& field, const YamlNode& node) const {
    switch (field.type) {
      case Type::url:
        return json::string(read_url(node, field.form != ProviderField::Form::whole_url));
      case Type::ranges:
        return ranges(node);
      case Type::text:
        return json::string(expand(node).text);
      case Type::texts:
        return texts(node, field.form == ProviderField::Form::scopes);
      case Type::count:
        return count(node);
      case Type::amount:
        return amount(node);
      case Type::duration:
        return seconds(node, kMinDuration, kMaxDuration);
      case Type::timeout:
        return seconds(node, 1, kMaxTimeout);
      case Type::delay:
        return seconds(node, 0, kMaxDelay);
      case Type::client_auth:
        if (node.text() != "basic" && node.text() != "post")
          node.fail("{} is not basic or post", quote(node.text()));
        return json::string(node.text());
      case Type::repositories:
        return repositories(node);
      case Type::permissions:
        return permissions(node);
      case Type::path:
        return path(node, is_issuer() && field.part == Part::scope);
      case Type::secret:
        break;
    }
    if (is_issuer()) return json::string(expand(node).text);
    // Whoever misreads the field may have written the secret itself.
    if (!RE2::FullMatch(std::string(trim(node.text())), R"([\w.-]{1,253})"))
      node.fail("takes the name of a secret, never its value");
    return json::string(trim(node.text()));
  }

  static json::value ranges(const YamlNode& node) {
    json::array result;
    for (const YamlNode& item : node.items()) {
      const auto range = Cidr::parse(trim(item.text()));
      if (!range)
        item.fail("{} is not a range such as 10.0.0.0/8, with no bit set past its prefix",
                  quote(item.text()));
      result.emplace_back(range->text());
    }
    return result;
  }

  json::value texts(const YamlNode& node, bool are_scopes) const {
    json::array result;
    for (const YamlNode& item : items(node)) {
      const std::string text = expand(item).text;
      // A scope with a space in it would be two.
      if (are_scopes && text.find(' ') != std::string::npos)
        item.fail("{} holds several scopes: make each an item of the list", quote(text));
      result.emplace_back(text);
    }
    return result;
  }

  json::value count(const YamlNode& node) const {
    const Expansion text = expand(node);
    const auto number = parse_decimal(text.text);
    if (!text.complete && !is_issuer()) return 1;
    if (!number || *number < 1) node.fail("{} is not a whole number above 0", quote(text.text));
    return *number;
  }

  json::value amount(const YamlNode& node) const {
    const Expansion text = expand(node);
    if (!text.complete && !is_issuer()) return 1;
    const bool valid =
        RE2::FullMatch(text.text, R"(\d{1,9}(\.\d{1,6})?|\d(\.\d{1,16})?[eE](\+?0?[0-8]|-0?[0-6]))");
    const double number = valid ? std::strtod(text.text.c_str(), nullptr) : 0;
    if (number <= 0) node.fail("{} is not an amount above 0, such as 5 or 0.25", quote(text.text));
    return number;
  }

  json::value seconds(const YamlNode& node, std::int64_t least, std::int64_t most) const {
    const Expansion text = expand(node);
    if (!text.complete && !is_issuer()) return least;
    static const std::map<std::string, std::int64_t> kUnits{
        {"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    std::int64_t number = 0;
    std::string unit;
    number =
        RE2::FullMatch(text.text, R"((\d{1,9})([smhd]?))", &number, &unit) ? number * kUnits.at(unit) : -1;
    if (number < least || number > most) {
      node.fail("{} is not a time from {} to {} seconds: write a number with s, m, h or d", quote(text.text),
                least, most);
    }
    return number;
  }

  json::value repositories(const YamlNode& node) const {
    std::set<std::string> names;
    for (const YamlNode& item : items(node)) {
      Expansion name = expand(item);
      name.text = to_lower(name.text);
      if (name.text.ends_with(".git")) name.text.resize(name.text.size() - 4);
      const bool valid =
          RE2::FullMatch(name.text, is_issuer() ? R"([\w.*-]+/[\w.*-]+)" : R"(\w[\w.-]*/[\w.-]+)");
      if (name.complete && (!valid || name.text.ends_with("/.") || name.text.ends_with("/..")))
        item.fail("{} is not a repository: write OWNER/NAME{}", quote(name.text),
                  is_issuer() ? "" : ", with no wildcard");
      if (name.complete || is_issuer()) names.insert(name.text);
    }
    json::array result;
    for (const std::string& name : names) {
      if (!is_issuer() && !names.begin()->starts_with(name.substr(0, name.find('/') + 1)))
        node.fail("a token is for one owner's repositories: give {} a credential of its own", quote(name));
      result.emplace_back(name);
    }
    return result;
  }

  static json::value permissions(const YamlNode& node) {
    std::map<std::string, std::string> levels;
    for (const YamlNode& key : node.keys()) {
      const YamlNode level = node.require(key.text());
      if (!RE2::FullMatch(key.text(), "[a-z_]{1,64}"))
        key.fail("{} is not a permission's name, such as contents or pull_requests", quote(key.text()));
      if (permission_rank(level.text()) == 0)
        level.fail("{} is not read, write or admin", quote(level.text()));
      levels[key.text()] = level.text();
    }
    if (levels.empty())
      node.fail("names no permission, which GitHub would read as all: write {{contents: read}}");
    json::object result;
    for (const auto& [name, level] : levels) result[name] = level;
    return result;
  }

  json::value path(const YamlNode& node, bool with_wildcards) const {
    Expansion path = expand(node);
    if (path.text.starts_with('/')) path.text.erase(0, 1);
    if (path.text.ends_with('/')) path.text.pop_back();
    const std::string segment = with_wildcards ? R"([\w.@:+=~*-]+)" : R"([\w.@:+=~-]+)";
    if (path.complete && (!RE2::FullMatch(path.text, fmt::format("{0}(/{0})*", segment)) ||
                          RE2::PartialMatch(path.text, R"((^|/)\.\.?(/|$))"))) {
      node.fail("{} is not a path in Vault: it has a dot segment, a doubled slash or an odd character",
                quote(path.text));
    }
    return json::string(path.text);
  }

  std::string_view kind_;
  const YamlNode& block_;
  ParameterSet* parameters_;
  bool takes_parameters_ = false;
  json::object result_;
};

// Empty if there is none.
std::string_view kind_in(const YamlNode& node) {
  std::string_view found;
  for (const std::string_view kind : provider_kinds()) {
    if (!node.find(kind)) continue;
    if (!found.empty()) node.fail("has both {} and {}: keep one", found, kind);
    found = kind;
  }
  return found;
}

}  // namespace

std::string read_policy_provider(const YamlNode& credential, ParameterSet& parameters) {
  const std::string_view kind = kind_in(credential);
  const auto beside = credential.find("issuer");
  if (kind.empty()) return beside ? json::serialize(json::object{{"issuer", read_identifier(*beside)}}) : "";
  const YamlNode block = credential.require(kind);
  const auto inside = block.find("issuer");
  if (beside && inside) inside->fail("is given twice");
  return json::serialize(BlockReader(kind, block, &parameters).read(beside ? beside : inside));
}

std::string read_issuer_provider(const YamlNode& issuer) {
  const std::string_view kind = kind_in(issuer);
  if (kind.empty()) issuer.fail("an issuer needs one of {}", fmt::join(provider_kinds(), ", "));
  return json::serialize(BlockReader(kind, issuer.require(kind), nullptr).read(std::nullopt));
}

}  // namespace postern
