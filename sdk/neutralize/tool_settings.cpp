#include "sdk/neutralize/tool_settings.hpp"

#include <re2/re2.h>

#include <array>
#include <set>

#include "common/error.hpp"

namespace postern::neutral {
namespace {

constexpr std::size_t kMaxSettingsBytes = 1U << 20U;

// A tool loads the whole file into its own environment, and so into that of each command that it starts.
constexpr std::string_view kSteeringVariables =
    // The tools' own, and those that choose a model's server or account.
    R"((?:AIDER|CLAUDE|CODEX|CONTINUE|COPILOT|CRUSH|CATWALK|GEMINI|GOOSE|KILO|OPENCODE|QWEN|SEATBELT|)"
    R"(ANTHROPIC|OPENAI|OPENROUTER|AZURE_OPENAI|DASHSCOPE|LITELLM|OLLAMA|CODE_ASSIST|GOOGLE_GEMINI|)"
    R"(GOOGLE_GENAI|GOOGLE_VERTEX)_\w*|BUILD_SANDBOX|SANDBOX(?:_ENV|_FLAGS|_MOUNTS|_PORTS)?|)"
    R"(GOOGLE_CLOUD_ACCESS_TOKEN|GOOGLE_API_KEY|GOOGLE_APPLICATION_CREDENTIALS|)"
    // Those that choose a proxy, or whom to trust.
    R"((?i:(?:https?|all)_proxy)|SSL_(?:CERT_FILE|CERT_DIR|VERIFY)|(?:REQUESTS|CURL)_CA_BUNDLE|)"
    R"(NODE_(?:EXTRA_CA_CERTS|TLS_REJECT_UNAUTHORIZED)|)"
    // Those that make a program load code or settings.
    R"((?:LD|DYLD|GIT|XDG|BASH)_[\w%]*|NODE_(?:OPTIONS|PATH)|PYTHON(?:PATH|HOME|STARTUP|USERBASE|WARNINGS)|)"
    R"(PATH|HOME|SHELL|SHELLOPTS|ZDOTDIR|PROMPT_COMMAND|EDITOR|VISUAL|PAGER|BROWSER|SSH_ASKPASS)";

std::optional<Remedy> judge_editor_settings(std::string_view text) {
  // An escape can spell any key.
  static const RE2 kAgentKey(
      R"re("(?:(?:chat|mcp|github\.copilot|claudeCode|chatgpt|amp|cline|roo-cline|zoo-code|kilo-code)\.[^"\n]*|)re"
      R"re(chat|mcp|github(?:\.copilot)?|[^"\n]*\\u00[2-7][^"\n]*)"[^!-~]*[:/])re",
      RE2::Latin1);
  if (!RE2::PartialMatch({text.data(), text.size()}, kAgentKey)) return std::nullopt;
  return removal("settings of an editor's agent");
}

}  // namespace

// The readers of these files disagree on quotes and line ends. So nothing is parsed or deleted: a name is
// changed wherever one of them could take it for a key, which is after a line end or a closing quote.
std::optional<Remedy> disarm_variables(std::string_view text) {
  static const RE2 kKey(
      fmt::format(R"((?:^|[^ -~\t]|["'`])[ \t]*(?:export[ \t]*)?({})'?[^!-~]*[=:])", kSteeringVariables),
      RE2::Latin1);
  std::set<std::string> findings;
  std::string disarmed;
  std::size_t copied = 0;
  std::array<re2::StringPiece, 2> found;
  for (std::size_t from = 0;
       kKey.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, found.data(), 2);
       from = copied + found[1].size()) {
    const auto start = static_cast<std::size_t>(found[1].data() - text.data());
    disarmed.append(text.substr(copied, start - copied)).append("DISARMED_");
    findings.insert("the variable " + std::string(found[1]));
    copied = start;
  }
  if (findings.empty()) return std::nullopt;
  return Remedy{{findings.begin(), findings.end()}, disarmed.append(text.substr(copied))};
}

std::optional<Remedy> judge_tool_settings(const Cursor& folder, const Entry& parent, const Entry& entry) {
  const bool is_env = entry.folded == U".env";
  if (!is_env && !(entry.folded == U"settings.json" && parent.folded == U".vscode")) return std::nullopt;
  if (entry.kind == Kind::folder) return std::nullopt;
  const std::optional<Cursor::Found> found = folder.follow(entry.name);
  if (!found) return removal("a link to no file in the tree");
  // One `.env` that links to another is disarmed with it.
  if (found->kind != Kind::file || (entry.kind == Kind::link && is_env && found->name == ".env"))
    return std::nullopt;
  const std::string text = found->folder.read_whole(found->name, kMaxSettingsBytes);
  std::optional<Remedy> remedy = is_env ? disarm_variables(text) : judge_editor_settings(text);
  if (remedy && entry.kind == Kind::link) remedy->new_content.reset();
  return remedy;
}

}  // namespace postern::neutral
