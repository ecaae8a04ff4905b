#include "common/policy/loader/yaml_tree.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>
#include <utility>

#include "common/policy/loader/yaml_escapes.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/text_encoding.hpp"

namespace postern {
namespace {

using Kind = YamlValue::Kind;

struct YamlLimits {
  std::size_t depth;
  std::size_t values;  // with every alias expanded
  std::size_t aliases;
  std::size_t documents;  // empty ones included
  // yaml-cpp reads a whole bracketed value before it reports any of it, so brackets are counted first. The
  // count includes those in strings and comments, hence its slack. A manifest may embed any file.
  std::size_t open_brackets;

  static YamlLimits of(YamlDialect dialect) {
    if (dialect == YamlDialect::manifest) return {kMaxManifestDepth, 200'000, 200'000, 10'000, kMaxYamlBytes};
    return {kMaxYamlDepth, kMaxYamlValues, kMaxYamlAliases, 65, 4096};
  }
  std::string too_deep() const {
    return fmt::format("the nesting is deeper than the limit of {} levels", depth);
  }
};

// Makes every line end a newline, and refuses what yaml-cpp would misread or be slow to refuse.
std::string clean_text(const YamlTree& tree, std::string_view text, const YamlLimits& limits) {
  std::string clean;
  clean.reserve(text.size());
  int line = 1;
  int column = 0;
  std::size_t brackets = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) == "\r\n") continue;
    const char c = text[i] == '\r' ? '\n' : text[i];
    ++column;
    if (c == '\n') {
      ++line;
      column = 0;
    } else if (c == '\0') {
      tree.fail(line, column,
                "a NUL byte: this is binary, or UTF-16 with no byte order mark; save it as UTF-8");
    } else if (static_cast<unsigned char>(c) < ' ' && c != '\t') {
      tree.fail(line, column, fmt::format("the control character {}: remove it", printable({&c, 1})));
    } else if (c == '[' || c == '{') {
      if (++brackets > limits.open_brackets) tree.fail(line, column, limits.too_deep());
    } else if ((c == ']' || c == '}') && brackets > 0) {
      --brackets;
    }
    clean += c;
  }
  return clean;
}

// Guesses at the slip behind a syntax error from the line that has it.
std::string syntax_hint(std::string_view text, int line) {
  // It passes for part of a word, so the error comes on some later line.
  if (const auto space = text.find(":\xc2\xa0"); space != std::string_view::npos) {
    return fmt::format(" (line {} has a no-break space: type a plain one)",
                       std::ranges::count(text.substr(0, space), '\n') + 1);
  }
  for (; line > 0 && text.find('\n') != std::string_view::npos; --line) {
    text.remove_prefix(text.find('\n') + 1);
  }
  text = text.substr(0, text.find('\n'));
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (has("```")) return " (remove the Markdown fence)";
  if (has("\xc2\xa0")) return " (the line has a no-break space: type a plain one)";
  if (has("\t")) return " (the line has a tab: indent with spaces)";
  if (has("${")) return " (put a value with ${...} in quotes)";
  if (has(" *") || has("[*")) return " (put a value that starts with * in quotes)";
  if (has("\\")) return " (in double quotes a backslash must be doubled: use single quotes)";
  return "";
}

class Builder final : public YAML::EventHandler {
 public:
  Builder(YamlTree& tree, YamlDialect dialect)
      : tree_(tree), strict_(dialect == YamlDialect::strict), limits_(YamlLimits::of(dialect)) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    // yaml-cpp answers some stray punctuation with empty documents, without end.
    if (++documents_ > limits_.documents)
      fail(mark, fmt::format("not valid YAML: a value was expected here, or there are over {} documents",
                             limits_.documents));
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (open_.empty()) return;
    open(mark, Kind::null, "", anchor);
    // yaml-cpp places a missing value at the next token, often on a later line.
    const YamlValue& parent = *open_[open_.size() - 2].value;
    if (parent.kind == Kind::mapping && parent.children.size() % 2 == 1) {
      open_.back().value->line = parent.children.back()->line;
      open_.back().value->column = parent.children.back()->column;
    }
    close();
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    open(mark, Kind::scalar, tag, anchor);
    open_.back().value->text = text;
    count(mark, {0, text.size()});
    close();
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (++aliases_ > limits_.aliases) {
      fail(mark, fmt::format("there are more aliases than the limit of {}", limits_.aliases));
    }
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail(mark, "an alias stands inside the value that it names");
    count(mark, found->second.weight);
    attach(*found->second.value);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(mark, Kind::list, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(mark, Kind::mapping, tag, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  struct Weight {
    std::size_t values = 0;
    std::size_t bytes = 0;
  };
  struct Anchor {
    const YamlValue* value;
    Weight weight;
  };
  struct Frame {
    YamlValue* value;
    YAML::anchor_t anchor;
    Weight before;
    std::map<std::string_view, int> key_lines;
  };

  [[noreturn]] void fail(const YAML::Mark& mark, std::string_view cause) const {
    tree_.fail(mark.line + 1, mark.column + 1, cause);
  }

  void count(const YAML::Mark& mark, Weight weight) {
    total_.values += weight.values;
    total_.bytes += weight.bytes;
    if (total_.values > limits_.values || total_.bytes > kMaxYamlExpandedBytes) {
      fail(mark,
           fmt::format("with its aliases expanded, the document is over the limit of {} values or {} MiB",
                       limits_.values, kMaxYamlExpandedBytes >> 20U));
    }
  }

  void open(const YAML::Mark& mark, Kind kind, const std::string& tag, YAML::anchor_t anchor) {
    if (strict_ && open_.empty() && !tree_.documents.empty()) {
      fail(mark, "a second document starts here: keep one document in a file");
    }
    if (open_.size() >= limits_.depth) fail(mark, limits_.too_deep());
    static constexpr auto kPlainTags = std::to_array<std::string_view>(
        {"", "?", "!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:int", "tag:yaml.org,2002:bool",
         "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map"});
    if (strict_ && std::ranges::find(kPlainTags, tag) == kPlainTags.end()) {
      fail(mark,
           fmt::format("the tag {} is not supported: put a value that starts with ! in quotes", quote(tag)));
    }
    YamlValue& value = tree_.values.emplace_back(YamlValue{kind, mark.line + 1, mark.column + 1});
    value.tag = *tree_.tags.insert(tag).first;
    open_.push_back({&value, anchor, total_});
    count(mark, {1, 0});
  }

  static bool is_merge_key(const YamlValue& key) { return key.text == "<<" && key.tag != "!"; }

  // A mapping's own fields come first and win. Of its bases, the earlier wins.
  void expand_merge_keys(Frame& frame) const {
    std::vector<const YamlValue*>& fields = frame.value->children;
    const std::vector<const YamlValue*> written = std::exchange(fields, {});
    std::vector<const YamlValue*> bases;
    for (std::size_t at = 0; at < written.size(); at += 2) {
      const YamlValue* value = written[at + 1];
      if (!is_merge_key(*written[at])) {
        fields.insert(fields.end(), {written[at], value});
      } else if (value->kind == Kind::list) {
        bases.insert(bases.end(), value->children.begin(), value->children.end());
      } else {
        bases.push_back(value);
      }
    }
    for (const YamlValue* base : bases) {
      if (base->kind != Kind::mapping)
        tree_.fail(base->line, base->column, "<< takes a mapping, or a list of them");
      for (std::size_t at = 0; at < base->children.size(); at += 2) {
        const YamlValue* key = base->children[at];
        if (frame.key_lines.emplace(key->text, key->line).second)
          fields.insert(fields.end(), {key, base->children[at + 1]});
      }
    }
  }

  void close() {
    Frame frame = std::move(open_.back());
    open_.pop_back();
    if (!strict_ && frame.value->kind == Kind::mapping) expand_merge_keys(frame);
    if (frame.anchor != YAML::NullAnchor) {
      anchors_[frame.anchor] = {frame.value,
                                {total_.values - frame.before.values, total_.bytes - frame.before.bytes}};
    }
    attach(*frame.value);
  }

  void attach(const YamlValue& value) {
    if (open_.empty()) {
      tree_.documents.push_back(&value);
      return;
    }
    Frame& parent = open_.back();
    if (parent.value->kind == Kind::mapping && parent.value->children.size() % 2 == 0) {
      const auto refuse = [&](std::string_view cause) { tree_.fail(value.line, value.column, cause); };
      if (value.kind != Kind::scalar) refuse("a field's name is missing, or is not plain text");
      if (strict_ && value.text == "<<")
        refuse("merge keys (<<) are not supported: write the fields out, or use an alias");
      if (!is_merge_key(value)) {
        const auto [first, is_new] = parent.key_lines.emplace(value.text, value.line);
        if (!is_new)
          refuse(
              fmt::format("duplicate key {}, first on line {}: keep one", quote(value.text), first->second));
      }
    }
    parent.value->children.push_back(&value);
  }

  YamlTree& tree_;
  bool strict_;
  YamlLimits limits_;
  std::vector<Frame> open_;
  std::map<YAML::anchor_t, Anchor> anchors_;
  Weight total_;
  std::size_t aliases_ = 0;
  std::size_t documents_ = 0;
};

}  // namespace

YamlTree::YamlTree(std::string_view bytes, std::string_view name, YamlDialect dialect)
    : source(printable(name)) {
  if (bytes.size() > kMaxYamlBytes) {
    fail(1, 1, fmt::format("the text is larger than the limit of {} MiB", kMaxYamlBytes >> 20U));
  }
  std::string text;
  try {
    text = decode_text(bytes);
  } catch (const Error& error) {
    fail(1, 1, error.what());
  }
  text = respell_escapes(clean_text(*this, text, YamlLimits::of(dialect)));

  const auto parse = [&](std::string_view ending) {
    documents.clear();
    std::istringstream stream(text + std::string(ending));
    YAML::Parser parser(stream);
    Builder builder(*this, dialect);
    while (parser.HandleNextDocument(builder)) {
    }
  };
  try {
    // Without a marker at the end, yaml-cpp lets a quote that is never closed swallow the rest of the file.
    parse(text.ends_with('\n') ? "...\n" : "\n...\n");
    // The line end before that marker would join a final block scalar. Kubernetes adds none.
    if (dialect == YamlDialect::manifest && !text.ends_with('\n')) parse("");
  } catch (const YAML::Exception& error) {
    const bool unclosed = error.msg == YAML::ErrorMsg::DOC_IN_SCALAR;
    fail(std::max(error.mark.line + 1, 1), std::max(error.mark.column + 1, 1),
         fmt::format("not valid YAML: {}{}",
                     unclosed ? "a quote is never closed" : printable(error.msg.substr(0, 100)),
                     syntax_hint(text, error.mark.line)));
  }
}

void YamlTree::fail(int line, int column, std::string_view cause) const {
  throw Error("{}:{}:{}: {}", source, line, column, cause);
}

}  // namespace postern
