#include "agent/manager/lifecycle/record.hpp"

#include <fcntl.h>

#include "common/json_codec.hpp"

namespace postern {

// A field that a release has written keeps its name, and a new one is `added`. So the versions change only
// when a field's meaning does.
void json_fields(Record& record, auto& visit) {
  using enum Presence;
  auto& [version, message_version, state_version, id, phase, settings, policy, authority, synthetic,
         network_namespace, serving_lane, gap] = record;
  visit("version", version, required), visit("messageVersion", message_version, required);
  visit("stateVersion", state_version, required), visit("id", id, required), visit("phase", phase, required);
  visit("settings", settings, required), visit("policy", policy, required);
  visit("certificate", authority.certificate, required), visit("key", authority.key, required);
  visit("networkNamespace", network_namespace, required), visit("servingLane", serving_lane, required);
  visit("syntheticV4", synthetic.v4, required), visit("syntheticV6", synthetic.v6, required);
  visit("gap", gap, required);
}

namespace {

// Writes over the file's own pages, so it needs no room if they can hold the text. The file has another name
// meanwhile: a crash leaves a sandbox with no record, which is closed, and never half of a record.
bool rewrite_in_place(const fs::path& path, std::string_view text) {
  const fs::path draft = path.native() + ".new";
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  const auto size = static_cast<off_t>(text.size());
  return file && ::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) == 0 &&
         ::rename(path.c_str(), draft.c_str()) == 0 && write_all(file.get(), text) &&
         ::ftruncate(file.get(), size) == 0 && ::rename(draft.c_str(), path.c_str()) == 0;
}

}  // namespace

void save_record(const fs::path& directory, const Record& record) {
  const fs::path path = directory / "record.json";
  std::string json = encode_json(record);
  const Secret text(json);
  ::explicit_bzero(json.data(), json.size());
  try {
    replace_file(path, text.reveal(), 0600);
  } catch (const Error&) {
    if (rewrite_in_place(path, text.reveal())) return;
    if (record.phase == Phase::serving) throw;
    remove_tree(path);
  }
}

std::optional<Record> load_record(const fs::path& directory) {
  const fs::path path = directory / "record.json";
  if (!fs::exists(path)) return std::nullopt;
  try {
    const boost::json::value json = parse_json(read_file(path));
    const auto require_version = [&](std::string_view field, std::uint32_t ours) {
      std::uint32_t found = 0;
      const boost::json::value* value = json.is_object() ? json.get_object().if_contains(field) : nullptr;
      if (value != nullptr) from_json(*value, field, found);
      if (found != ours) throw Error("its {} is {}, and this postern reads {}", field, found, ours);
    };
    require_version("version", kRecordVersion);
    require_version("messageVersion", kMessageVersion);
    require_version("stateVersion", kStateFileVersion);
    Record record;
    from_json(json, "the record", record);
    if (!record.settings.name || !record.settings.cgroup) throw Error("it names no sandbox");
    return record;
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", path.native(), error.what());
  }
}

}  // namespace postern
