#include "cli/manifest/documents.hpp"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <sstream>

#include "common/policy/loader/yaml_escapes.hpp"
#include "common/policy/loader/yaml_reader.hpp"

namespace postern::kubernetes {
namespace {

// yaml-cpp's tag for a scalar that was quoted, or a block. Its own writer forgets that.
constexpr const char* kQuoted = "!";
constexpr std::size_t kMaxDepth = 100;
constexpr std::size_t kMaxDocuments = 10'000;

class Expansion {
 public:
  YAML::Node copy(const YAML::Node& node, std::size_t depth = 0) {
    bytes_ += node.IsScalar() ? node.Scalar().size() : 0;
    if (++values_ > kMaxValues || bytes_ > kMaxYamlExpandedBytes || depth > kMaxDepth) {
      throw Error(
          "with its aliases expanded, the manifest is over the limit of {} values, {} MiB or {} levels",
          kMaxValues, kMaxYamlExpandedBytes >> 20U, kMaxDepth);
    }
    YAML::Node made(node.Type());
    if (node.IsScalar()) {
      if (!is_utf8(node.Scalar()))
        throw Error("line {}: the text is not UTF-8: save the manifest as UTF-8", node.Mark().line + 1);
      made = node.Scalar();
      made.SetTag(node.Tag());
    }
    if (node.IsSequence()) {
      for (const YAML::Node& item : node) made.push_back(copy(item, depth + 1));
    }
    if (node.IsMap()) copy_fields(node, made, depth + 1);
    return made;
  }

 private:
  static constexpr std::size_t kMaxValues = 200'000;

  void copy_fields(const YAML::Node& node, YAML::Node& made, std::size_t depth) {
    std::vector<YAML::Node> bases;
    for (const auto& field : node) {
      const std::string name = text_of(field.first);
      if (name == "<<" && field.first.Tag() != kQuoted) {
        const YAML::Node base = copy(field.second, depth);
        if (!base.IsSequence()) bases.push_back(base);
        for (std::size_t index = 0; base.IsSequence() && index < base.size(); ++index)
          bases.push_back(base[index]);
        continue;
      }
      // Readers differ on which of the two counts, and the other would be left without the volume.
      if (!field.first.IsScalar() || std::as_const(made)[name])
        throw Error("line {}: the field {} is given twice, or is not plain text", field.first.Mark().line + 1,
                    quote(name));
      made.force_insert(copy(field.first, depth), copy(field.second, depth));
    }
    for (const YAML::Node& base : bases) {
      if (!base.IsMap()) throw Error("line {}: << takes a mapping, or a list of them", node.Mark().line + 1);
      for (const auto& field : base) {
        if (!std::as_const(made)[field.first.Scalar()]) made.force_insert(field.first, field.second);
      }
    }
  }

  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

// In any version of YAML.
bool reads_as_text(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '.' || c == '-' || c == '_';
  };
  if (text.empty() || (std::isalpha(static_cast<unsigned char>(text[0])) == 0 && text[0] != '/') ||
      !std::ranges::all_of(text, plain))
    return false;
  const std::string lower = to_lower(text);
  return std::ranges::none_of(
      std::initializer_list<std::string_view>{"y", "n", "yes", "no", "on", "off", "true", "false", "null"},
      [&](std::string_view word) { return lower == word; });
}

void emit(YAML::Emitter& out, const YAML::Node& node) {
  if (node.IsScalar()) {
    const bool quoted = node.Tag() == kQuoted || node.Tag() == "tag:yaml.org,2002:str";
    if (!quoted && node.Tag().size() > 1) out << YAML::VerbatimTag(node.Tag());
    if (quoted && !reads_as_text(node.Scalar())) out << YAML::DoubleQuoted;
    out << node.Scalar();
    return;
  }
  if (node.IsNull()) {
    out << YAML::Null;
    return;
  }
  if (node.size() == 0) out << YAML::Flow;
  out << (node.IsMap() ? YAML::BeginMap : YAML::BeginSeq);
  for (const auto& member : node) {
    if (node.IsMap()) emit(out, member.first);
    emit(out, node.IsMap() ? member.second : member);
  }
  out << (node.IsMap() ? YAML::EndMap : YAML::EndSeq);
}

// yaml-cpp answers some stray punctuation with empty documents, without end, so they are counted first.
class Ignorer final : public YAML::EventHandler {
  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {
  }
  void OnMapEnd() override {}
};

void require_bounded(const std::string& text) {
  // Without a marker at the end, yaml-cpp lets a quote that is never closed swallow the rest.
  std::istringstream stream(text + "\n...\n");
  YAML::Parser parser(stream);
  Ignorer ignorer;
  for (std::size_t count = 0; parser.HandleNextDocument(ignorer); ++count) {
    if (count > kMaxDocuments)
      throw Error("the manifest is not valid YAML, or has over {} documents", kMaxDocuments);
  }
}

}  // namespace

std::vector<YAML::Node> read_documents(std::string_view text) {
  std::string clean;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at, 2) != "\r\n") clean += text[at] == '\r' ? '\n' : text[at];
  }
  clean = respell_escapes(clean);
  try {
    require_bounded(clean);
    Expansion expansion;
    std::vector<YAML::Node> documents;
    for (const YAML::Node& document : YAML::LoadAll(clean)) {
      if (!document.IsNull()) documents.push_back(expansion.copy(document));
    }
    return documents;
  } catch (const YAML::Exception& error) {
    throw Error("the manifest is not valid YAML, at line {}: {}", error.mark.line + 1,
                error.msg == YAML::ErrorMsg::DOC_IN_SCALAR ? "a quote is never closed"
                                                           : printable(error.msg.substr(0, 100)));
  }
}

std::string write_documents(const std::vector<YAML::Node>& documents) {
  std::string text;
  for (const YAML::Node& document : documents) {
    YAML::Emitter out;
    emit(out, document);
    if (!out.good()) throw Error("cannot write the manifest: {}", out.GetLastError());
    text += fmt::format("{}{}\n", text.empty() ? "" : "---\n", std::string_view(out.c_str(), out.size()));
  }
  return text;
}

YAML::Node text_node(std::string_view text) {
  YAML::Node node{std::string(text)};
  node.SetTag(kQuoted);
  return node;
}

YAML::Node field_of(const YAML::Node& node, std::string_view name) {
  if (!node.IsMap()) return {};
  const YAML::Node field = node[std::string(name)];
  return field ? field : YAML::Node();
}

std::string text_of(const YAML::Node& node) {
  return node.IsScalar() ? node.Scalar() : "";
}

}  // namespace postern::kubernetes
