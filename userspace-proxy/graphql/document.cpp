#include "userspace-proxy/graphql/document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <span>
#include <utility>

#include "userspace-proxy/graphql/lexer.hpp"

namespace postern::proxy::graphql {
namespace {

// A field or a spread at the top of a definition, or of an inline fragment there.
struct Selection {
  std::string_view fragment;  // empty in an operation
  Operation::Kind kind = Operation::Kind::query;
  std::string_view name;
  bool is_spread = false;
  bool may_repeat = false;  // see Lexer::may_repeat()
  unsigned spread_in = 0;   // of a fragment's first selection: a bit for each kind of operation
};
using Selections = boost::container::small_vector<Selection, 16>;

// Checks the whole grammar, since a server that recovers from an error could do so in any way.
// NOLINTBEGIN(misc-no-recursion): kMaxDepth bounds it.
class DocumentParser {
 public:
  DocumentParser(std::string_view text, Selections& roots, Selections& fragments)
      : lexer_(text), roots_(roots), fragments_(fragments) {}

  std::optional<std::string> run() {
    while (definition()) {
      if (at(kEnd)) return std::nullopt;
    }
    lexer_.refuse("the text is not a GraphQL operation or fragment");
    return lexer_.flaw();
  }

 private:
  bool at(Token token) const { return lexer_.token() == token; }
  bool take(Token token) {
    if (!at(token)) return false;
    if (at_top_ && lexer_.may_repeat()) may_repeat_ = true;
    lexer_.advance();
    return true;
  }
  bool take_word(std::string_view word) { return lexer_.text() == word && take(kName); }
  bool may_nest(std::size_t depth) {
    return depth < kMaxDepth || lexer_.refuse("the document is nested too deeply");
  }

  bool definition() {
    owner_ = {};
    if (at('{')) return selection_set(0, true);
    take(kString);  // a description
    if (take_word("fragment")) {
      owner_.fragment = lexer_.text();
      if (owner_.fragment == "on" || !take(kName) || !take_word("on") || !take(kName)) return false;
    } else {
      if (take_word("mutation")) {
        owner_.kind = Operation::Kind::mutation;
      } else if (take_word("subscription")) {
        owner_.kind = Operation::Kind::subscription;
      } else if (!take_word("query")) {
        return false;
      }
      take(kName);
      if (take('(') && !rest_of_variables()) return false;
    }
    return directives(0) && selection_set(0, true);
  }

  bool rest_of_variables() {
    constant_ = true;
    do {
      take(kString);
      if (!take('$') || !take(kName) || !take(':') || !type(0) || (take('=') && !value(0)) || !directives(0))
        return false;
    } while (!take(')'));
    constant_ = false;
    return true;
  }

  bool type(std::size_t depth) {
    if (!take(kName) && !(take('[') && may_nest(depth) && type(depth + 1) && take(']'))) return false;
    take('!');
    return true;
  }

  bool value(std::size_t depth) {
    if (take('$')) return !constant_ && take(kName);
    if (take('{')) return may_nest(depth) && (take('}') || members(depth + 1, '}'));
    if (!take('[')) return take(kName) || take(kString) || take(kNumber);
    if (!may_nest(depth)) return false;
    while (!take(']')) {
      // To a parser that has no block strings, `"""a"b"""` is a list's items.
      const std::string_view text = lexer_.text();
      if (at(kString) && text.starts_with(R"(""")") && text.find('"', 3) < text.size() - 3)
        return lexer_.refuse("a block string in a list has a quote, which some servers end it at");
      if (!value(depth + 1)) return false;
    }
    return true;
  }

  bool members(std::size_t depth, Token close) {
    do {
      if (!take(kName) || !take(':') || !value(depth)) return false;
    } while (!take(close));
    return true;
  }

  bool arguments(std::size_t depth) {
    if (!take('(')) return true;
    const bool was_at_top = std::exchange(at_top_, false);
    const bool valid = members(depth, ')');
    at_top_ = was_at_top;
    return valid;
  }

  bool directives(std::size_t depth) {
    while (take('@')) {
      if (!take(kName) || !arguments(depth)) return false;
    }
    return true;
  }

  bool selection_set(std::size_t depth, bool top) {
    if (!may_nest(depth) || !take('{')) return false;
    do {
      at_top_ = top;
      if (!(take(kSpread) ? rest_of_spread(depth + 1, top) : field(depth + 1, top))) return false;
    } while (!take('}'));
    at_top_ = false;
    return true;
  }

  bool field(std::size_t depth, bool top) {
    std::string_view name = lexer_.text();
    if (!take(kName)) return false;
    if (take(':')) {
      name = lexer_.text();
      if (!take(kName)) return false;
    }
    return arguments(depth) && directives(depth) && (!top || keep(name, false)) &&
           (!at('{') || selection_set(depth, false));
  }

  bool rest_of_spread(std::size_t depth, bool top) {
    const std::string_view name = lexer_.text();
    if (name != "on" && take(kName)) return directives(depth) && (!top || keep(name, true));
    return (!take(kName) || take(kName)) && directives(depth) && selection_set(depth, top);
  }

  bool keep(std::string_view name, bool is_spread) {
    if (owner_.fragment.empty() ? roots_.size() == kMaxRootSelections
                                : fragments_.size() == kMaxFragmentSelections)
      return lexer_.refuse("the document has too many selections");
    (owner_.fragment.empty() ? roots_ : fragments_)
        .push_back({owner_.fragment, owner_.kind, name, is_spread, std::exchange(may_repeat_, false)});
    return true;
  }

  Lexer lexer_;
  Selections& roots_;
  Selections& fragments_;
  Selection owner_;  // names the definition that is being read
  bool constant_ = false;
  bool at_top_ = false;      // where a further name would be a further Selection
  bool may_repeat_ = false;  // for the next Selection
};
// NOLINTEND(misc-no-recursion)

// Of several fragments with one name, servers take the first or the last, so all count. Each name is spread
// once for each kind of operation, which also ends a cycle.
std::optional<std::string> spread(const Selection& root, std::span<Selection> fragments, Selections& roots) {
  const auto found = std::ranges::equal_range(fragments, root.name, {}, &Selection::fragment);
  // Some servers keep fragments of their own.
  if (found.empty())
    return fmt::format("the document does not define the fragment {}", root.name.substr(0, kMaxNameLength));
  const unsigned bit = 1U << static_cast<unsigned>(root.kind);
  if ((found.front().spread_in & bit) != 0) return std::nullopt;
  found.front().spread_in |= bit;
  for (const Selection& selection : found) roots.emplace_back(selection).kind = root.kind;
  return std::nullopt;
}

}  // namespace

std::optional<std::string> add_operation(std::vector<Operation>& operations, Operation::Kind kind,
                                         std::string_view name) {
  const auto is_same = [&](const Operation& other) { return other.kind == kind && other.name == name; };
  if (std::ranges::any_of(operations, is_same)) return std::nullopt;
  if (name.size() > kMaxNameLength)
    return fmt::format("a root field's name or a persisted query's ID may take {} bytes", kMaxNameLength);
  if (operations.size() >= kMaxOperations)
    return fmt::format("a request may have {} different root fields", kMaxOperations);
  operations.push_back({.kind = kind, .name = std::string(name)});
  return std::nullopt;
}

std::optional<std::string> read_document(std::string_view text, std::vector<Operation>& operations) {
  Selections roots, fragments;
  if (auto flaw = DocumentParser(text, roots, fragments).run()) return flaw;
  bool sorted = false, has_field = false;
  for (std::size_t next = 0; next < roots.size(); ++next) {
    if (roots.size() > kMaxRootSelections) return "the document has too many selections";
    const Selection root = roots[next];
    if (root.may_repeat)
      return "a comment among the root fields is not ASCII, so some servers would read further fields there";
    if (root.is_spread && !std::exchange(sorted, true))
      std::ranges::sort(fragments, {},
                        [](const Selection& one) { return std::pair(one.fragment, one.name.data()); });
    has_field = has_field || !root.is_spread;
    if (!root.is_spread && root.name == "__typename") continue;
    if (auto flaw = root.is_spread ? spread(root, {fragments.data(), fragments.size()}, roots)
                                   : add_operation(operations, root.kind, root.name)) {
      return flaw;
    }
  }
  if (!has_field) return "the document has no operation with a field";
  return std::nullopt;
}

}  // namespace postern::proxy::graphql
