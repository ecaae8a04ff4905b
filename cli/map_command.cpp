// `postern map`.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "cli/record_flags.hpp"
#include "common/host/files.hpp"
#include "common/words.hpp"
#include "evidence/map/grouping.hpp"
#include "evidence/map/map_builder.hpp"
#include "evidence/map/names.hpp"
#include "evidence/map/writers.hpp"

namespace postern {
namespace {

class MapCommand {
 public:
  void add_flags(const Command& command) {
    records_.add_flags(command);
    command.words("logs", "FILE", logs_, "Audit logs, as with --from", Need::optional);
    command.once("-o,--output", "FILE", output_, "Write here (default: standard output)");
    command.once("--format", "html|svg|dot|json", format_,
                 "The form (default: by the file's extension, or html)");
    command.toggle("--json", json_, "The same as --format json");
    command.once("--group-by", "auto|name|namespace|policy|node|none", group_by_,
                 "How sandboxes share a row (default: auto)");
  }

  int run() {
    std::ranges::copy(logs_, std::back_inserter(records_.logs));
    const Writer write = writer();
    const map::GroupBy by = grouping();
    check_output();

    map::FlowMap flows = read();
    map::group(flows, by);
    const std::string text = write(flows);

    const Descriptor file =
        to_file() ? open_file(*output_, O_WRONLY | O_CREAT | O_TRUNC, 0666) : Descriptor();
    check(write_all(to_file() ? file.get() : STDOUT_FILENO, text) ? 0 : -1, "write the map to {}",
          to_file() ? *output_ : "standard output");
    return 0;
  }

 private:
  using Writer = std::string (*)(const map::FlowMap&);

  bool to_file() const { return output_ && *output_ != "-"; }

  Writer writer() const {
    if (json_ && format_.value_or("json") != "json") throw UsageError("pass --json or --format, not both");
    std::string name = json_ ? "json" : format_.value_or("");
    const bool by_extension = !json_ && !format_;
    if (by_extension && !output_ && ::isatty(STDOUT_FILENO) != 0) {
      throw UsageError("name a file to write, as in -o map.html");
    }
    if (by_extension) {
      const std::string extension = fs::path(output_.value_or("")).extension();
      name = extension.empty() ? "html" : extension.substr(1);
    }
    name = to_lower(name);
    if (name == "html" || name == "htm") return map::to_html;
    if (name == "svg") return map::to_svg;
    if (name == "dot" || name == "gv") return map::to_dot;
    if (name == "json") return map::to_json;
    throw UsageError("a map cannot be written as \"{}\": {} html, svg, dot or json", name,
                     by_extension ? "pass --format, or end the file's name with" : "--format takes");
  }

  map::GroupBy grouping() const {
    const std::string name = group_by_.value_or("auto");
    if (name == "auto") return map::GroupBy::automatic;
    if (name == "name") return map::GroupBy::name;
    if (name == "namespace") return map::GroupBy::namespace_name;
    if (name == "policy") return map::GroupBy::policy;
    if (name == "node") return map::GroupBy::node;
    if (name == "none") return map::GroupBy::none;
    throw UsageError("--group-by takes auto, name, namespace, policy, node or none, not \"{}\"", name);
  }

  // Before the logs are read, since one that comes through a pipe cannot be read again.
  void check_output() const {
    if (!to_file()) return;
    const fs::path path = fs::absolute(*output_);
    std::error_code absent;
    for (const std::string& log : records_.logs) {
      if (fs::equivalent(log == "-" ? "/dev/stdin" : log, path, absent)) {
        throw Error("{} is a log that is being read: write the map to another file", *output_);
      }
    }
    if (fs::is_directory(path, absent)) throw Error("{} is a directory: name a file to write", *output_);
    const fs::path changed = fs::exists(path, absent) ? path : path.parent_path();
    check(::access(changed.c_str(), W_OK), "write the map to {}", *output_);
  }

  map::FlowMap read() const {
    const RecordFilter wanted = records_.filter();
    map::MapBuilder builder;
    records_.read(
        wanted, [&](const AuditRecord& record) { builder.add(record); },
        [&](const AuditRecord& record) { builder.note_loss(record); });
    map::FlowMap flows = std::move(builder).finish();
    flows.choices = choices(wanted);
    return flows;
  }

  std::vector<map::Choice> choices(const RecordFilter& filter) const {
    std::vector<map::Choice> all;
    const auto add = [&](const char* flag, const Texts& values) {
      for (const std::string& value : values) all.emplace_back(flag, map::shell_word(value));
    };
    add("--from", records_.logs);
    const AgentLocation& agent = records_.agent;
    if (records_.logs.empty() && agent.settings_file) add("--settings", {*agent.settings_file});
    if (records_.logs.empty() && agent.state_directory) add("--state-dir", {*agent.state_directory});
    add("--sandbox", records_.sandboxes);
    add("--namespace", records_.namespaces);
    add("--node", records_.nodes);
    add("--instance", records_.instances);
    add("--host", records_.hosts);
    add("--port", records_.ports);
    add("--destination", records_.destinations);
    add("--process", records_.processes);
    add("--rule", records_.rules);
    add("--credential", records_.credentials);
    add("--verdict", records_.verdicts);
    add("--reason", records_.reasons);
    if (records_.since) add("--since", {filter.since});
    if (records_.until) add("--until", {filter.until});
    return all;
  }

  RecordFlags records_;
  Texts logs_;
  Text output_, format_, group_by_;
  bool json_ = false;
};

}  // namespace

void add_map_command(const Command& root) {
  const auto command = std::make_shared<MapCommand>();
  command->add_flags(root.add("map", "Draw what sandboxes talked to, as one page, SVG or DOT",
                              [command] { return command->run(); }));
}

}  // namespace postern
