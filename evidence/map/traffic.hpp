// What passed along one edge of a map: exact sums, split as `postern flows` splits its rows.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "evidence/map/samples.hpp"

namespace postern::map {

enum class Outcome : std::uint8_t { allow, would_deny, deny };
constexpr std::array<std::string_view, 3> kVerdictNames{"allow", "would-deny", "deny"};

struct Volume {
  std::uint64_t records = 0, count = 0, bytes_out = 0, bytes_in = 0;

  static Volume of(const AuditRecord& record);
  void add(const Volume& other);
  std::uint64_t bytes() const;
};

struct Span {
  std::string first, last;

  void add(std::string_view time);
};

// The flows of an edge that agree in all that the page can choose them by.
struct Part {
  struct Key {
    std::string process, rule, run_id, reason;
    std::vector<std::string> credentials;
    bool failed = false, unchecked = false;
    bool folded = false;  // it stands for several processes, rules or runs

    static Key of(const AuditRecord& record);
    bool operator==(const Key&) const = default;
  } key;
  Volume volume;
  Span span;
  Samples samples;
};

// How many parts an edge may have.
struct PartLimits {
  std::size_t whole = 32;   // past this, a new part loses its process, rule and run
  std::size_t folded = 64;  // past this, also its reason and the names of its credentials
};

using Counts = std::map<std::string_view, std::uint64_t>;

struct Traffic {
  std::vector<Part> parts;

  Part& add(const AuditRecord& record, const PartLimits& limits);
  // Those of the other's parts that sent the most have the first claim to stay whole.
  void absorb(Traffic other, const PartLimits& limits, std::size_t max_samples);

  Volume volume() const;
  Span span() const;
  bool has_credential() const;
  // These last as long as the parts. A plain allow has no reason.
  Counts reasons() const;
  Counts credentials() const;

 private:
  Part& part_for(Part::Key key, const PartLimits& limits);
};

}  // namespace postern::map
