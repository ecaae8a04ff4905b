// A map as a still picture, with no script and no style sheet.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "evidence/map/diagram.hpp"
#include "evidence/map/names.hpp"
#include "evidence/map/summary.hpp"
#include "evidence/map/writers.hpp"

namespace postern::map {
namespace {

constexpr double kWidth = 1240, kMargin = 32, kRowWidth = 400, kRowHeight = 46, kRowGap = 6, kHeading = 30;
constexpr double kLeftEdge = kMargin + kRowWidth, kRightEdge = kWidth - kMargin - kRowWidth;
constexpr std::string_view kInk = "#18202c", kMuted = "#5b6779";
constexpr std::array<std::string_view, kStrokes> kStrokeNames{"allowed", "with a credential", "failed",
                                                              "would be denied", "denied"};
constexpr std::array<std::string_view, 6> kSectionNames{"SANDBOXES",           "DENIED",  "WOULD BE DENIED",
                                                        "ALLOWED, BUT FAILED", "REACHED", "INBOUND CALLERS"};
// Each is drawn around its own origin, pointing right: an arrow, a key, a ring, a diamond and a cross.
constexpr std::array<std::string_view, kStrokes> kMarks{
    "M-3-4 3 0-3 4", "M-1 0a3 3 0 1 0-6 0 3 3 0 1 0 6 0H6V3M3 0V2.5",
    "M3.5 0a3.5 3.5 0 1 0-7 0 3.5 3.5 0 1 0 7 0", "M-4.5 0 0-4.5 4.5 0 0 4.5Z", "M-4-4 4 4M-4 4 4-4"};

std::string xml(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool special = c == '<' || c == '>' || c == '&' || c == '"' || c == '\'';
    safe += special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return safe;
}

class Picture {
 public:
  explicit Picture(const FlowMap& map) : diagram_(lay_out(map)) {
    const double top = draw_header(map);
    draw_column(left_, diagram_.sandbox_rows, kMargin, top);
    draw_column(right_, diagram_.peer_rows, kRightEdge, top);
    draw_lines();
  }

  std::string text() const {
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="Inter, Helvetica, Arial, sans-serif" font-size="12" role="img">)"
        "\n<title>postern flow map</title>\n"
        R"(<rect width="100%" height="100%" fill="#fff"/>)"
        "\n{2}</svg>\n",
        kWidth, bottom_ + kMargin, body_);
  }

 private:
  struct Place {
    double middle = 0;
    unsigned strokes = 0;  // a bit for each that ends here

    // Each stroke has a point of its own on the row's edge.
    double port(Stroke stroke) const {
      const int before = std::popcount(strokes & ((1U << static_cast<unsigned>(stroke)) - 1));
      return middle + (before - (std::popcount(strokes) - 1) / 2.0) * 10;
    }
  };

  void write(double x, double y, std::string_view text, std::string_view colour, std::string_view more = "") {
    if (text.empty()) return;
    body_ +=
        fmt::format(R"(<text x="{}" y="{}" fill="{}" {}>{}</text>)", x, y, colour, more, xml(text)) + "\n";
  }

  void draw_mark(Stroke stroke, double x, double y, bool flipped = false) {
    body_ +=
        fmt::format(R"svg(<path d="{}" transform="translate({} {}) scale({} 1)" fill="none" stroke="{}" )svg"
                    R"(stroke-width="1.8" stroke-linecap="round" stroke-linejoin="round"/>)"
                    "\n",
                    kMarks[static_cast<std::size_t>(stroke)], x, y, flipped ? -1 : 1, colour_of(stroke));
  }

  void draw_path(const std::string& path, Stroke stroke, double width, const std::string& title) {
    std::string dashes = "none";
    if (stroke == Stroke::failed) dashes = "12 3 2 3";
    if (stroke == Stroke::deny) dashes = "7 4";
    if (stroke == Stroke::would_deny) dashes = fmt::format("0.1 {:.1f}", width + 3);
    body_ +=
        fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{:.1f}" stroke-dasharray="{}" )"
                    R"(stroke-linecap="{}" opacity="{}"><title>{}</title></path>)"
                    "\n",
                    path, colour_of(stroke), width, dashes, stroke == Stroke::would_deny ? "round" : "butt",
                    stroke < Stroke::would_deny ? 0.5 : 0.9, xml(title));
  }

  double draw_header(const FlowMap& map) {
    double y = kMargin + 16;
    write(kMargin, y, "Flow map", kInk, R"(font-size="22" font-weight="600")");
    const std::vector<std::string> headlines = headlines_of(map);
    write(kMargin, y += 24, shown(headlines[0] + ", " + headlines[1], 170), kMuted);
    write(kMargin, y += 22, headlines[2], kInk, R"(font-size="14" font-weight="600")");
    for (const Notice& notice : notices_of(map)) {
      write(kMargin, y += 20, notice.text, notice.is_warning ? colour_of(Stroke::deny) : kMuted);
    }
    y += 28;
    for (std::size_t at = 0; at < kStrokeNames.size(); ++at) {
      const double x = kMargin + static_cast<double>(at) * 170;
      draw_path(fmt::format("M{} {}h30", x, y - 4), static_cast<Stroke>(at), 2.2, "legend");
      draw_mark(static_cast<Stroke>(at), x + 40, y - 4);
      write(x + 54, y, kStrokeNames[at], kMuted);
    }
    write(kWidth - kMargin, y, "Width shows bytes, or the count of denials", kMuted, R"(text-anchor="end")");
    return bottom_ = y + 14;
  }

  void draw_row(const Row& row, double x, double y) {
    const bool denied = row.sums.of(Outcome::deny).records != 0;
    const std::string refused = row.sums.refused();
    const std::string keys = row.sums.keys();
    const bool unreached = row.section > Section::sandboxes && row.section < Section::reached;
    const std::string note = joined({row.members, row.sums.allowed(), unreached ? row.sums.why() : ""}, ", ");
    body_ += fmt::format(
        R"(<g><title>{}</title><rect x="{}" y="{}" width="{}" height="{}" rx="7" fill="{}" stroke="{}"/>)",
        xml(joined({row.label, note, refused, keys}, "\n")), x, y, kRowWidth, kRowHeight,
        row.section == Section::denied ? "#fdf0f1" : "#f8f9fb", denied ? "#eeb4ba" : "#dde2e9");
    // The viewer's font is not known, so a row clips whatever is too wide for it.
    body_ +=
        fmt::format(R"(<svg x="{}" y="{}" width="{}" height="{}">)", x + 12, y, kRowWidth - 24, kRowHeight);
    write(0, 19, shown(row.label, 50 - std::min<std::size_t>(refused.size(), 34)), kInk,
          R"(font-size="13" font-weight="600")");
    write(kRowWidth - 24, 19, refused, colour_of(denied ? Stroke::deny : Stroke::would_deny),
          R"(text-anchor="end" font-size="11" font-weight="600")");
    write(0, 36, row.sums.all().records == 0 ? joined({note, "no flows"}, ", ") : note, kMuted,
          R"(font-size="11")");
    write(kRowWidth - 24, 36, keys.empty() ? "" : "key: " + shown(keys, 18), colour_of(Stroke::credential),
          R"(text-anchor="end" font-size="11")");
    body_ += "</svg></g>\n";
  }

  void draw_column(std::vector<Place>& places, const std::vector<Row>& rows, double x, double y) {
    for (std::size_t at = 0; at < rows.size(); ++at) {
      if (at == 0 || rows[at].section != rows[at - 1].section) {
        y += kHeading;
        write(x, y - 9, kSectionNames[static_cast<std::size_t>(rows[at].section)], kMuted,
              R"(font-size="11" font-weight="600" letter-spacing="0.6")");
      }
      draw_row(rows[at], x, y);
      places.push_back({y + kRowHeight / 2});
      y += kRowHeight + kRowGap;
    }
    bottom_ = std::max(bottom_, y);
  }

  void draw_lines() {
    for (const Line& line : diagram_.lines) {
      left_[line.sandbox_row].strokes |= 1U << static_cast<unsigned>(line.stroke);
      right_[line.peer_row].strokes |= 1U << static_cast<unsigned>(line.stroke);
    }
    for (const Line& line : diagram_.lines) {
      const Row& peer = diagram_.peer_rows[line.peer_row];
      const bool inbound = peer.section == Section::inbound;
      const double from = left_[line.sandbox_row].port(line.stroke),
                   to = right_[line.peer_row].port(line.stroke);
      const std::string& sandbox = diagram_.sandbox_rows[line.sandbox_row].label;
      draw_path(
          fmt::format("M{0} {1}C{2} {1} {2} {3} {4} {3}", kLeftEdge, from, kWidth / 2, to, kRightEdge - 20),
          line.stroke, line.width,
          joined({sandbox + (inbound ? " <- " : " -> ") + peer.label, line.sums.refused(), line.sums.why(),
                  line.sums.allowed(), line.sums.keys()},
                 "\n"));
    }
    for (std::size_t row = 0; row < right_.size(); ++row) {
      for (unsigned at = 0; at < kStrokes; ++at) {
        if ((right_[row].strokes & (1U << at)) == 0) continue;
        const auto stroke = static_cast<Stroke>(at);
        draw_mark(stroke, kRightEdge - 11, right_[row].port(stroke),
                  diagram_.peer_rows[row].section == Section::inbound);
      }
    }
  }

  Diagram diagram_;
  std::vector<Place> left_, right_;
  std::string body_;
  double bottom_ = 0;
};

}  // namespace

std::string to_svg(const FlowMap& map) {
  return Picture(map).text();
}

}  // namespace postern::map
