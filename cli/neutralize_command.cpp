// `postern neutralize`.
#include <spdlog/spdlog.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "common/host/files.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/terminal_text.hpp"
#include "postern/neutralize.hpp"

namespace postern {
namespace {

struct NeutralizeFlags {
  std::string tree;
  NeutralizeOptions options;
  Texts pattern_files;
  bool json = false;
  bool list = false;
};

void read_pattern_file(const std::string& file, Texts& patterns) {
  const std::string text = read_yaml_file(file, "pattern file");
  constexpr std::string_view kBlanks = " \t";
  for (std::string_view line : split(text, "\r\n")) {
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(kBlanks)));
    if (line.empty() || line.starts_with('#')) continue;
    line = line.substr(0, std::min(line.find(" #"), line.find("\t#")));
    patterns.emplace_back(line.substr(0, line.find_last_not_of(kBlanks) + 1));
  }
}

// A file's name need not be UTF-8, as JSON must.
boost::json::value name_as_json(const std::string& name) {
  boost::system::error_code broken;
  boost::json::value text =
      boost::json::parse(boost::json::serialize(boost::json::string_view(name)), broken);
  return broken ? boost::json::value(for_terminal(name)) : text;
}

void print_neutralize_json(const NeutralizeReport& report, bool dry_run) {
  boost::json::array removed;
  for (const auto& [path, tool] : report.removed) {
    removed.push_back(
        boost::json::object{{"path", name_as_json(path)},
                            {"tool", tool.empty() ? boost::json::value() : boost::json::value(tool)}});
  }
  boost::json::array disarmed;
  for (const auto& [path, what] : report.disarmed) {
    disarmed.push_back(boost::json::object{{"path", name_as_json(path)}, {"what", name_as_json(what)}});
  }
  boost::json::array failures;
  for (const auto& [path, reason] : report.failures) {
    failures.push_back(boost::json::object{{"path", name_as_json(path)}, {"reason", name_as_json(reason)}});
  }
  print_json(boost::json::serialize(boost::json::object{{"dryRun", dry_run},
                                                        {"removed", std::move(removed)},
                                                        {"disarmed", std::move(disarmed)},
                                                        {"failures", std::move(failures)}}));
}

void print_neutralize_text(const NeutralizeReport& report, bool dry_run) {
  for (const auto& [path, tool] : report.removed) {
    fmt::print("{} {} ({})\n", dry_run ? "would remove" : "removed", for_terminal(path),
               tool.empty() ? "your pattern" : tool);
  }
  for (const auto& [path, what] : report.disarmed) {
    fmt::print("{} {}: {}\n", dry_run ? "would disarm" : "disarmed", for_terminal(path), for_terminal(what));
  }
  if (report.removed.empty() && report.disarmed.empty() && report.failures.empty()) {
    fmt::print("nothing to remove or disarm\n");
  }
}

void list_neutralize_patterns(bool json) {
  std::vector<Texts> rows{{"TOOL", "PATTERN"}};
  boost::json::array patterns;
  for (const auto& [tool, pattern] : built_in_neutralize_patterns()) {
    rows.push_back({std::string(tool), std::string(pattern)});
    patterns.push_back(boost::json::object{{"tool", tool}, {"pattern", pattern}});
  }
  json ? print_json(boost::json::serialize(patterns)) : print_table(rows);
}

int run_neutralize(NeutralizeFlags flags) {
  if (flags.list) {
    if (!flags.tree.empty() || !flags.options.also.empty() || !flags.pattern_files.empty()) {
      throw UsageError("--list prints the built-in patterns; to see what a tree would lose, use --dry-run");
    }
    list_neutralize_patterns(flags.json);
    return 0;
  }
  if (flags.tree.empty()) throw UsageError("name the directory to neutralize");
  for (const std::string& file : flags.pattern_files) read_pattern_file(file, flags.options.also);
  const NeutralizeReport report = neutralize(flags.tree, flags.options);
  (flags.json ? print_neutralize_json : print_neutralize_text)(report, flags.options.dry_run);
  check(std::fflush(stdout), "write the report");
  for (const auto& [path, reason] : report.failures) spdlog::error("{}: {}", path, reason);
  if (report.failures.empty()) return 0;
  spdlog::error("{} is not safe to use until these are fixed", flags.tree);
  return 1;
}

}  // namespace

void add_neutralize_command(const Command& root) {
  const auto flags = std::make_shared<NeutralizeFlags>();
  const Command command =
      root.add("neutralize", "Remove agents' instruction files from a checkout, and disarm its git",
               [flags] { return run_neutralize(*flags); });
  command.word("dir", "DIR", flags->tree, "The checkout, which is changed in place", Need::optional);
  command.toggle("--dry-run", flags->options.dry_run, "Report, and change nothing");
  command.repeated("--also", "PATTERN", flags->options.also, "Remove what matches this too");
  command.repeated("--also-from", "FILE", flags->pattern_files, "A file of such patterns, one on a line");
  command.toggle("--any-case", flags->options.any_case, "Act as on a file system that ignores case");
  command.toggle("--list", flags->list, "Print the built-in patterns");
  command.toggle("--json", flags->json, "Print JSON");
}

}  // namespace postern
