// `postern denials` and `postern allow`.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/control/client.hpp"
#include "agent/manager/audit/json_line.hpp"
#include "cli/commands.hpp"
#include "cli/control_sockets.hpp"
#include "cli/output.hpp"
#include "common/json_codec.hpp"
#include "common/words.hpp"
#include "evidence/advice/lifting.hpp"
#include "evidence/record_filter.hpp"
#include "run/caller.hpp"

namespace postern {
namespace {

constexpr std::chrono::days kLongestGrant{366};

struct GrantFlags {
  AgentLocation location;
  std::string sandbox, target;
  Text time, method;
  bool clear = false;
  bool json = false;
};

struct ListedDenial {
  std::string sandbox;
  SeenDenial denial;
  std::string state = "fixed";  // or liftable, or lifted
  std::string allows;           // what its grant does
  std::string obstacle;         // why it is fixed
};

void json_fields(ListedDenial& listed, auto& visit) {
  visit("sandbox", listed.sandbox), json_fields(listed.denial, visit), visit("state", listed.state);
  visit("allows", listed.allows), visit("obstacle", listed.obstacle);
}

ServedSandbox find_sandbox(const GrantFlags& flags) {
  const fs::path socket = flags.location.sockets().serving(flags.sandbox);
  return {socket, decode_json<SandboxStatus>(ask_agent(socket, {"GET", route_of(flags.sandbox)}))};
}

// By its ID, since its name may pass to another sandbox.
std::string ask_about(const ServedSandbox& sandbox, const char* method, std::string_view action,
                      std::string body = "") {
  return ask_agent(sandbox.socket,
                   {method, route_of(std::to_string(sandbox.status.id), action), std::move(body)});
}

DenialList denials_of(const ServedSandbox& sandbox) {
  return decode_json<DenialList>(ask_about(sandbox, "GET", "/denials"));
}

ListedDenial judge_denial(const ServedSandbox& sandbox, const SeenDenial& denial) {
  ListedDenial listed{sandbox.status.name, denial};
  try {
    const EgressRule rule = grant_for(denial);
    const GrantedRule grant{grant_yaml(rule), printable(caller_account().name)};
    const auto& given = sandbox.status.grants;
    const bool is_lifted = given && std::ranges::count(*given, grant.rule, &GrantedRule::rule) > 0;
    if (!is_lifted) ask_about(sandbox, "POST", "/try-grant", encode_json(grant));
    listed.state = is_lifted ? "lifted" : "liftable";
    listed.allows = describe_grant(rule);
  } catch (const Error& error) {
    listed.obstacle = error.what();
  }
  return listed;
}

int list_denials(const GrantFlags& flags) {
  std::vector<ListedDenial> all;
  for (const ServedSandbox& sandbox :
       flags.sandbox.empty() ? flags.location.sockets().sandboxes() : std::vector{find_sandbox(flags)}) {
    try {
      for (const SeenDenial& denial : denials_of(sandbox)) all.push_back(judge_denial(sandbox, denial));
    } catch (const Error& error) {
      if (!flags.sandbox.empty()) throw;
      spdlog::warn("sandbox {}: {}", sandbox.status.name, error.what());
    }
  }
  if (flags.json) return print_json(encode_json(all)), 0;
  if (all.empty()) return fmt::print("no denials\n"), 0;
  // The sandbox's own text has a line to itself, so that it cannot pose as a column.
  for (const auto& [sandbox, denial, state, allows, obstacle] : all) {
    const std::string advice =
        state == "liftable" ? fmt::format("`sudo postern allow {} {}` allows {}", sandbox, denial.id, allows)
        : state == "lifted" ? "lifted: a grant allows " + allows
                            : "no grant: " + obstacle;
    print_table({{fmt::format("{}  {}  {}, {} time{}", denial.id, sandbox, denial.key.reason, denial.count,
                              denial.count == 1 ? "" : "s")},
                 {"  " + advice},
                 {"  refused: " + describe_denial(denial)}});
  }
  return 0;
}

std::int64_t end_of_grant(const Text& time) {
  if (!time) return 0;
  const auto span = read_age(to_lower(trim(*time)));
  if (!span || span->count() == 0 || *span > kLongestGrant)
    throw UsageError("--for takes a time such as 90s, 10m or 1h30m, of up to a year");
  return (std::chrono::ceil<std::chrono::seconds>(std::chrono::system_clock::now()) + *span)
      .time_since_epoch()
      .count();
}

EgressRule grant_wanted(const GrantFlags& flags, const ServedSandbox& sandbox) {
  const std::string& target = flags.target;
  // A host that looks like an ID needs its https://.
  if (target.size() != 8 || target.find_first_not_of("0123456789abcdef") != std::string::npos)
    return grant_for(target, flags.method);
  if (flags.method) throw Error("a denial has its own method: leave out --method");
  const DenialList denials = denials_of(sandbox);
  const auto denial = std::ranges::find(denials, target, &SeenDenial::id);
  if (denial == denials.end()) throw Error("it has no denial with this ID: see `postern denials`");
  return grant_for(*denial);
}

int clear_grants(const GrantFlags& flags) {
  const ServedSandbox sandbox = find_sandbox(flags);
  ask_about(sandbox, "PATCH", "", encode_json(SandboxSettings{.grants = std::vector<GrantedRule>()}));
  flags.json ? print_json("{}") : print_table({{sandbox.status.name + " has no grants now"}});
  return 0;
}

int allow(const GrantFlags& flags) {
  if (flags.clear ? !flags.target.empty() || flags.time || flags.method : flags.target.empty())
    throw UsageError("name a denial's ID, a host or a URL; or pass --clear alone");
  if (flags.clear) return clear_grants(flags);
  const std::int64_t until = end_of_grant(flags.time);
  const ServedSandbox sandbox = find_sandbox(flags);
  EgressRule rule;
  GrantedRule grant;
  try {
    rule = grant_wanted(flags, sandbox);
    grant = {grant_yaml(rule), printable(caller_account().name), until};
    ask_about(sandbox, "PATCH", "", encode_json(SandboxSettings{.grants = {{grant}}}));
  } catch (const Error& error) {
    throw Error("cannot allow {} for {}: {}", quote(flags.target), sandbox.status.name, error.what());
  }
  if (flags.json) return print_json(encode_json(grant)), 0;
  print_table(
      {{fmt::format("{} may send {}, with no credential, until {}", sandbox.status.name, describe_grant(rule),
                    until == 0 ? "it ends or gets a new policy"
                               : format_time(std::chrono::system_clock::from_time_t(until)))},
       {"to keep that, add this under spec.egress: " + grant.rule}});
  return 0;
}

}  // namespace

void add_grant_commands(const Command& root) {
  const auto flags = std::make_shared<GrantFlags>();
  const Command denials =
      root.add("denials", "List what running sandboxes were refused, and what can be lifted",
               [flags] { return list_denials(*flags); });
  denials.word("sandbox", "NAME", flags->sandbox, "Only this one: its name or ID", Need::optional);
  const Command lift =
      root.add("allow", "Lift a denial, for one running sandbox", [flags] { return allow(*flags); });
  lift.word("sandbox", "NAME", flags->sandbox, "Its name or ID");
  lift.word("what", "DENIAL-ID|HOST|URL", flags->target, "A URL with a path is that one request",
            Need::optional);
  lift.toggle("--clear", flags->clear, "End all of the sandbox's grants");
  lift.once("--method", "METHOD", flags->method, "The request's method (default: GET)");
  lift.once("--for", "TIME", flags->time, "End the grant after this time, such as 10m");
  for (const Command& command : {denials, lift}) {
    flags->location.add_flags(command);
    command.toggle("--json", flags->json, "Print JSON");
  }
}

}  // namespace postern
