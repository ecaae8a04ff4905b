// Finds a path that some sets of patterns all match and others do not, or proves that there is none.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/policy/requests/path.hpp"

namespace postern {

// Counts a search's steps, since some patterns take time that is exponential in their length.
class SearchBudget {
 public:
  static constexpr std::size_t kMaxSteps = 20'000'000;

  // Throws Error past the limit.
  void spend(std::size_t steps);

 private:
  std::size_t spent_ = 0;
};

// The paths that any of its patterns matches, in the reading that decodes every escape. The matcher takes a
// path only if all of its readings match, so no other reading need be searched.
class PathSet {
 public:
  // The purpose means what it does to PathPattern.
  void add(std::string_view pattern, PathPattern::Purpose purpose);
  std::size_t size() const { return symbols_.size(); }

  // A state is the places in the patterns that the bytes so far can have led to.
  using State = std::vector<std::uint32_t>;
  State start() const;
  State advance(const State& state, char byte) const;
  bool accepts(const State& state) const;
  // Appends the bytes that the patterns name at this point. All others but '/' lead to one state.
  void name_bytes(const State& state, std::string& bytes) const;

 private:
  struct Symbol {
    enum class Kind : std::uint8_t { byte, star, double_star, end } kind;
    char byte = 0;
    char other_case = 0;
  };

  void append(std::string_view pattern, bool ignores_case);
  void enter(State& state, std::uint32_t place) const;

  std::vector<Symbol> symbols_;
  State starts_;
};

// A shortest path that is in every set of `all`, and not in `none`.
std::optional<std::string> find_path(const std::vector<const PathSet*>& all, const PathSet& none,
                                     SearchBudget& budget);

}  // namespace postern
