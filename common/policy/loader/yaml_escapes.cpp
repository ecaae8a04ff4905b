#include "common/policy/loader/yaml_escapes.hpp"

#include <fmt/format.h>
#include <re2/re2.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <sstream>
#include <vector>

namespace postern {
namespace {

class ScalarPlaces final : public YAML::EventHandler {
 public:
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t, const std::string&) override {
    places.push_back(static_cast<std::size_t>(mark.pos));
  }
  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {
  }
  void OnMapEnd() override {}

  std::vector<std::size_t> places;
};

// Only a parser knows a quote that opens a text from one in a comment or a block.
std::vector<std::size_t> scalar_places(std::string yaml) {
  RE2::GlobalReplace(&yaml, R"(\\u[dD])", R"(\\u0)");
  std::istringstream stream(yaml);
  ScalarPlaces handler;
  try {
    YAML::Parser parser(stream);
    // yaml-cpp answers some stray punctuation with empty documents, without end.
    for (std::size_t left = yaml.size(); left > 0 && parser.HandleNextDocument(handler); --left) continue;
  } catch (const YAML::Exception&) {
    // The caller's own parse reports it.
  }
  return std::move(handler.places);
}

}  // namespace

std::string respell_escapes(const std::string& yaml) {
  static const RE2 kAny(R"(\\(?:[_N]|u[dD][89abAB]))", RE2::Latin1);
  // A scalar's place is that of its anchor or tag.
  static const RE2 kOpening(R"((?:[&!][^\s"]*\s+){0,2}")", RE2::Latin1);
  static const RE2 kPair(R"((?i)\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2}))", RE2::Latin1);
  if (!RE2::PartialMatch(yaml, kAny)) return yaml;

  std::string result;
  std::size_t copied = 0;
  for (const std::size_t place : scalar_places(yaml)) {
    if (place < copied || place >= yaml.size()) continue;
    re2::StringPiece rest = re2::StringPiece(yaml).substr(place);
    if (!RE2::Consume(&rest, kOpening)) continue;
    result.append(yaml, copied, yaml.size() - rest.size() - copied);
    while (!rest.empty() && rest[0] != '"') {
      const re2::StringPiece next = rest.substr(0, rest[0] == '\\' ? 2 : 1);
      if (unsigned high = 0, low = 0;
          next == "\\u" && RE2::Consume(&rest, kPair, RE2::Hex(&high), RE2::Hex(&low))) {
        result += fmt::format("\\U{:08x}", 0x10000 + ((high - 0xd800) << 10U) + (low - 0xdc00));
        continue;
      }
      result += next == "\\_" ? "\\xa0" : next == "\\N" ? "\\x85" : std::string(next.data(), next.size());
      rest.remove_prefix(next.size());
    }
    copied = yaml.size() - rest.size();
  }
  return result.append(yaml, copied);
}

}  // namespace postern
