#include "agent/core/daemon/hand_over.hpp"

#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/json.hpp>
#include <set>

#include "agent/core/requests/permits.hpp"
#include "common/error.hpp"
#include "common/privileges/privileges.hpp"

namespace postern::core {
namespace {

// Deeper than any folder that postern makes.
constexpr int kMaxDepth = 8;

struct Heirs {
  Permits permits;
  std::set<std::string> issuer_keys;
};

void permit_paths_of_sandbox(const boost::json::value& record, const Permits& permits) {
  const boost::json::object& settings = record.at("settings").as_object();
  const std::optional<Cgroup> cgroup = Cgroup::try_open(settings.at("cgroup").as_string().c_str());
  if (!cgroup || cgroup->id() != record.at("id").to_number<std::uint64_t>()) return;
  std::vector<fs::path> paths;
  if (const auto* name = settings.if_contains("networkNamespace"))
    paths.emplace_back(name->as_string().c_str());
  // A pod's was one of that agent's own descriptors.
  std::erase_if(paths, [](const fs::path& path) { return is_within(path, "/proc/self"); });
  for (const auto& secret : settings.at("secretFiles").as_object())
    paths.emplace_back(secret.value().at("path").as_string().c_str());
  permits.note(*cgroup, paths);
}

void permit_paths_in(const fs::path& file, Heirs& heirs) try {
  const bool is_lease = file.filename() == "lease.json";
  if (!is_lease && file.filename() != "record.json") return;
  boost::json::parse_options options;
  options.allow_invalid_utf8 = true;
  const boost::json::value record = boost::json::parse(read_file(file), {}, options);
  if (!is_lease) return permit_paths_of_sandbox(record, heirs.permits);
  for (const auto& key : record.at("order").at("keyFiles").as_object())
    heirs.issuer_keys.emplace(key.value().as_string());
} catch (const boost::system::system_error&) {
  // The manager says what is wrong with the record.
} catch (const std::logic_error&) {
  // Likewise.
}

// It follows no link, since an earlier manager may have been taken over.
void give_to_manager(const fs::path& path, Heirs& heirs, int depth = 0) {
  struct stat info{};
  check(::lstat(path.c_str(), &info), "look at {}", path.native());
  if (S_ISDIR(info.st_mode) && depth < kMaxDepth) {
    for (const std::string& name : list_directory(path)) give_to_manager(path / name, heirs, depth + 1);
  }
  if (info.st_uid == kManagerUser) return;
  if (info.st_uid == 0 && S_ISREG(info.st_mode)) permit_paths_in(path, heirs);
  check(::lchown(path.c_str(), kManagerUser, kManagerUser), "give {} to the manager", path.native());
}

}  // namespace

// The private folder itself stays root's, so no other process of the manager's user can reach them.
std::vector<std::string> hand_over_state(const CoreSettings& settings) {
  const fs::path folder = private_directory(settings);
  Heirs heirs{Permits(settings), {settings.issuer_keys.begin(), settings.issuer_keys.end()}};
  for (const char* name : kManagerFolders) {
    make_directory(folder / name, 0700);
    give_to_manager(folder / name, heirs);
  }
  open_file(settings.state_directory / kSequenceFile, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600);
  give_to_manager(settings.state_directory / kSequenceFile, heirs);

  constexpr std::string_view kNul("\0", 1);
  if (!list_directory(folder / "leases").empty()) {
    const std::string earlier = try_read_file(folder / "issuer-keys").value_or("");
    for (const std::string_view key : split(earlier, kNul)) heirs.issuer_keys.emplace(key);
  }
  update_file(folder / "issuer-keys", fmt::to_string(fmt::join(heirs.issuer_keys, kNul)), 0600);
  return {heirs.issuer_keys.begin(), heirs.issuer_keys.end()};
}

}  // namespace postern::core
