#include "common/policy/loader/path_search.hpp"

#include <algorithm>
#include <cctype>
#include <deque>
#include <set>

#include "common/error.hpp"
#include "common/policy/requests/query.hpp"

namespace postern {
namespace {

// One state for each set of a search.
using SearchState = std::vector<PathSet::State>;

// One byte for each state that can follow, the most readable first.
std::string bytes_to_try(const std::vector<const PathSet*>& sets, const SearchState& state) {
  std::string named = "/";
  for (std::size_t i = 0; i < sets.size(); ++i) sets[i]->name_bytes(state[i], named);
  std::ranges::sort(named, std::greater());
  named.erase(std::unique(named.begin(), named.end()), named.end());
  for (unsigned step = 0; step < 256; ++step) {
    const auto other = static_cast<char>('x' - step);
    if (named.find(other) == std::string::npos) return other + named;
  }
  return named;
}

}  // namespace

void SearchBudget::spend(std::size_t steps) {
  spent_ += steps;
  if (spent_ > kMaxSteps) throw Error("over the limit of {} steps", kMaxSteps);
}

void PathSet::add(std::string_view pattern, PathPattern::Purpose purpose) {
  if (purpose == PathPattern::Purpose::allow) return append(pattern, false);
  if (pattern.size() > 1 && pattern.ends_with('/')) pattern.remove_suffix(1);
  append(pattern, true);
  append(std::string(pattern) + '/', true);
}

void PathSet::append(std::string_view pattern, bool ignores_case) {
  starts_.push_back(static_cast<std::uint32_t>(symbols_.size()));
  while (!pattern.empty()) {
    if (const std::size_t stars = std::min(pattern.find_first_not_of('*'), pattern.size()); stars > 0) {
      symbols_.push_back({stars == 1 ? Symbol::Kind::star : Symbol::Kind::double_star});
      pattern.remove_prefix(stars);
      continue;
    }
    const auto byte = static_cast<unsigned char>(take_query_byte(pattern));
    const int other_case = ignores_case && std::isalpha(byte) != 0 ? byte ^ 0x20 : byte;
    symbols_.push_back({Symbol::Kind::byte, static_cast<char>(byte), static_cast<char>(other_case)});
  }
  symbols_.push_back({Symbol::Kind::end});
}

void PathSet::enter(State& state, std::uint32_t place) const {
  state.push_back(place);
  // A wildcard may match nothing. Two never stand together.
  const Symbol::Kind kind = symbols_[place].kind;
  if (kind == Symbol::Kind::star || kind == Symbol::Kind::double_star) state.push_back(place + 1);
}

PathSet::State PathSet::start() const {
  State state;
  for (const std::uint32_t place : starts_) enter(state, place);
  return state;
}

PathSet::State PathSet::advance(const State& state, char byte) const {
  State next;
  for (const std::uint32_t place : state) {
    const Symbol& symbol = symbols_[place];
    if (symbol.kind == Symbol::Kind::double_star || (symbol.kind == Symbol::Kind::star && byte != '/')) {
      enter(next, place);
    } else if (symbol.kind == Symbol::Kind::byte && (byte == symbol.byte || byte == symbol.other_case)) {
      enter(next, place + 1);
    }
  }
  std::ranges::sort(next);
  next.erase(std::unique(next.begin(), next.end()), next.end());
  return next;
}

bool PathSet::accepts(const State& state) const {
  return std::ranges::any_of(state,
                             [&](std::uint32_t place) { return symbols_[place].kind == Symbol::Kind::end; });
}

void PathSet::name_bytes(const State& state, std::string& bytes) const {
  for (const std::uint32_t place : state) {
    if (const Symbol& symbol = symbols_[place]; symbol.kind == Symbol::Kind::byte)
      bytes += {symbol.byte, symbol.other_case};
  }
}

// A breadth-first search of the product of the sets' automata.
std::optional<std::string> find_path(const std::vector<const PathSet*>& all, const PathSet& none,
                                     SearchBudget& budget) {
  std::vector<const PathSet*> sets = all;
  sets.push_back(&none);
  SearchState first;
  for (const PathSet* set : sets) {
    first.push_back(set->start());
    budget.spend(set->size() / 8);
  }
  std::set<SearchState> seen;
  std::deque<std::pair<const SearchState*, std::string>> waiting{{&*seen.insert(first).first, ""}};
  for (; !waiting.empty(); waiting.pop_front()) {
    const auto& [state, path] = waiting.front();
    bool found = !none.accepts(state->back());
    for (std::size_t i = 0; i < all.size(); ++i) found = found && all[i]->accepts((*state)[i]);
    if (found) return path;
    for (const char byte : path.empty() ? "/" : bytes_to_try(sets, *state)) {
      SearchState next;
      while (next.size() < sets.size() && (next.empty() || !next.back().empty())) {
        budget.spend(1 + (*state)[next.size()].size());
        next.push_back(sets[next.size()]->advance((*state)[next.size()], byte));
      }
      if (next.size() < sets.size()) continue;
      const auto [kept, is_new] = seen.insert(std::move(next));
      if (!is_new) continue;
      budget.spend(path.size());
      waiting.emplace_back(&*kept, path + byte);
    }
  }
  return std::nullopt;
}

}  // namespace postern
