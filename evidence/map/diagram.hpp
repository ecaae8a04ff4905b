// A map's groups as two ordered columns of rows, and the lines between them. SVG and DOT draw this.
#pragma once

#include <set>

#include "evidence/map/flow_map.hpp"

namespace postern::map {

// In the order of drawing, so that denials lie on top.
enum class Stroke : std::uint8_t { allow, credential, failed, would_deny, deny };
constexpr std::size_t kStrokes = 5;
enum class Section : std::uint8_t { sandboxes, denied, would_deny, failed, reached, inbound };

struct Sums {
  std::array<Volume, 3> by_outcome;  // without the failures
  Volume failed;
  std::set<std::string> credentials, reasons;

  void add(const Part& part, Outcome outcome);
  const Volume& of(Outcome outcome) const { return by_outcome[static_cast<std::size_t>(outcome)]; }
  Volume all() const;
  std::string allowed() const;  // "12 allowed, 1 failed, 3.1 KiB sent", or nothing
  std::string refused() const;  // "2 denied, 1 would be denied", or nothing
  std::string keys() const;     // "model, repo", or nothing
  std::string why() const;      // the reasons for refusals and failures
};

struct Row {
  std::string label;
  std::string members;  // "40 sandboxes", or nothing for a row of one
  Section section = Section::sandboxes;
  Sums sums;
};

struct Line {
  std::size_t sandbox_row = 0, peer_row = 0;
  Stroke stroke = Stroke::allow;
  double width = 1;
  Sums sums;
};

struct Diagram {
  std::vector<Row> sandbox_rows, peer_rows;
  std::vector<Line> lines;
};

Diagram lay_out(const FlowMap& map);
std::string_view colour_of(Stroke stroke);
// The parts that are not empty.
std::string joined(std::initializer_list<std::string> parts, std::string_view separator);

}  // namespace postern::map
