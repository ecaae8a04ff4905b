// `postern completion` and `postern manual`: what shells and man(1) read, made from the grammar itself.
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "common/version.hpp"

namespace postern {
namespace {

using OutlineVisitor = std::function<void(const std::string& path, const CommandOutline&)>;

void walk_commands(const std::string& path, const CommandOutline& command, const OutlineVisitor& visit) {
  visit(path, command);
  for (const CommandOutline& below : command.commands) walk_commands(path + ' ' + below.name, below, visit);
}

bool is_flag(const CommandOutline::Option& option) {
  return option.name.starts_with('-');
}

// For each command, its words, and the flags that take a value.
struct CompletionRow {
  std::string path, words, takes_file, takes_text;
};

std::vector<CompletionRow> completion_rows(const CommandOutline& root) {
  std::vector<CompletionRow> rows;
  walk_commands(root.name, root, [&](const std::string& path, const CommandOutline& command) {
    CompletionRow& row = rows.emplace_back(CompletionRow{path});
    for (const CommandOutline& below : command.commands) row.words += ' ' + below.name;
    for (const CommandOutline::Option& option : command.options) {
      if (!is_flag(option)) continue;
      row.words += ' ' + option.name;
      const bool is_file = option.kind == "FILE" || option.kind == "DIR" || option.kind == "PATH";
      if (!option.kind.empty()) (is_file ? row.takes_file : row.takes_text) += ' ' + option.name;
    }
  });
  return rows;
}

// Both shells run this. It sets `offer` to the words that may come next, and `paths` if a file may.
std::string chooser_script(const CommandOutline& root) {
  std::string script = "_postern_row() {\n  case $1 in\n";
  for (const CompletionRow& row : completion_rows(root))
    script += fmt::format("    '{}') offer='{}' files='{} ' texts='{} ' ;;\n", row.path, row.words,
                          row.takes_file, row.takes_text);
  return script + R"(    *) return 1 ;;
  esac
}

_postern_choose() {
  local current=$1 place=postern word='' files texts
  shift
  for word in "$@"; do
    if [[ $word == -- ]]; then offer='' paths=1 && return; fi
    if _postern_row "$place $word"; then place="$place $word"; fi
  done
  _postern_row "$place"
  if [[ -n $word && $texts == *" $word "* ]]; then
    offer=''
  elif [[ -n $word && $files == *" $word "* ]] || [[ $current != -* && $offer == ' -'* ]]; then
    offer='' paths=1
  fi
}
)";
}

std::string completion_script(const CommandOutline& root, std::string_view shell) {
  if (shell == "bash") {
    return chooser_script(root) + R"(
_postern() {
  local offer paths=''
  _postern_choose "$2" "${COMP_WORDS[@]:1:COMP_CWORD-1}"
  mapfile -t COMPREPLY < <(compgen -W "$offer" -- "$2")
  if [[ -n $paths ]]; then compopt -o default 2>/dev/null; fi
}
complete -F _postern postern
)";
  }
  if (shell == "zsh") {
    return "#compdef postern\n" + chooser_script(root) + R"(
_postern() {
  local offer paths=''
  _postern_choose "$words[CURRENT]" "${(@)words[2,CURRENT-1]}"
  if [[ -n $paths ]]; then _files; else compadd -- ${=offer}; fi
}
if [[ $funcstack[1] == _postern ]]; then _postern "$@"; else compdef _postern postern; fi
)";
  }
  if (shell != "fish") throw UsageError("the shells are bash, zsh and fish");
  std::string script =
      "function __postern_at\n  string match -qr \"^\\S+ $argv( |\\$)\" -- (string join ' ' -- (commandline "
      "-opc))\nend\n";
  walk_commands("", root, [&](const std::string& path, const CommandOutline& command) {
    const std::string within = path.empty() ? "true" : "__postern_at" + path;
    const std::string next = fmt::format("{}; and test (count (commandline -opc)) = {}", within,
                                         std::ranges::count(path, ' ') + 1);
    for (const CommandOutline& below : command.commands)
      script += fmt::format("complete -c postern -n '{}' -f -a {} -d {:?}\n", next, below.name, below.help);
    for (const CommandOutline::Option& option : command.options) {
      if (!option.name.starts_with("--")) continue;
      script += fmt::format("complete -c postern -n '{}' -l {}{} -d {:?}\n",
                            command.commands.empty() ? within : next, option.name.substr(2),
                            option.kind.empty() ? "" : " -r", option.help);
    }
  });
  return script;
}

std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text)
    escaped += c == '-' ? "\\-" : c == '\\' ? "\\e" : c == '\'' ? "\\(aq" : std::string(1, c);
  return escaped;
}

std::string manual_page(const CommandOutline& root) {
  std::string page = fmt::format(
      ".TH POSTERN 1 \"\" \"postern {}\"\n.nh\n.ad l\n.SH NAME\npostern \\- egress control for AI-agent "
      "sandboxes\n.SH SYNOPSIS\n"
      ".B postern\n.I COMMAND\n[\\fIOPTION\\fR]...\n.SH DESCRIPTION\n{}\nEvery command takes "
      "\\fB\\-\\-help\\fR.\n.SH COMMANDS\n",
      kVersion, roff(root.help));
  walk_commands(root.name, root, [&](const std::string& path, const CommandOutline& command) {
    if (!command.commands.empty()) return;
    std::string synopsis = path;
    std::string options;
    for (const CommandOutline::Option& option : command.options) {
      if (option.name == "--help") continue;
      const std::string value = option.kind + (option.repeats ? "..." : "");
      if (!is_flag(option)) synopsis += option.required ? ' ' + value : " [" + value + ']';
      options += fmt::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}{}\n", roff(is_flag(option) ? option.name : ""),
                             is_flag(option) ? " " : "", roff(value), roff(option.help),
                             is_flag(option) && option.required ? " (required)" : "");
    }
    page += fmt::format(".SS {}\n{}\n{}", roff(synopsis), roff(command.help), options);
  });
  return page + R"(.SH EXIT STATUS
\fBrun\fR gives its command's status; 125 if postern failed, 126 if the command cannot be run, and 127 if it is not found.
.PP
\fBtask\fR gives 0 for success, 1 if the task failed, 2 for a wrong command line, 3 if the task is refused, 4 for a forbidden change,
124 if it timed out, 125 if the clone, the backend or postern failed, and 128 + N if signal N ended it.
.PP
The others give 0 for success, 1 for an error or a finding, and 2 for a wrong command line.
.SH FILES
.TP
.I /etc/postern/agent.yaml
The agent's settings.
.TP
.I /run/postern
Its state, control socket and trust files.
.SH SEE ALSO
The policy format and the rest of the manual are in
.IR share/doc/postern ,
under the prefix where postern is installed.
)";
}

}  // namespace

void add_manual_commands(const Command& root, const Grammar& grammar) {
  const auto shell = std::make_shared<std::string>();
  root.add("completion", "Print a shell's completion script",
           [shell, &grammar] {
             fmt::print("{}", completion_script(grammar.outline(), *shell));
             return 0;
           })
      .word("shell", "SHELL", *shell, "bash, zsh or fish");
  root.add("manual", "Print the man page: postern manual | man -l -", [&grammar] {
    fmt::print("{}", manual_page(grammar.outline()));
    return 0;
  });
}

}  // namespace postern
