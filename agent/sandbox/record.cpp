#include "agent/sandbox/record.hpp"

#include "common/json_codec.hpp"

namespace postern {

void json_fields(Record& record, auto& visit) {
  visit("version", record.version), visit("messageVersion", record.message_version),
      visit("stateVersion", record.state_version), visit("id", record.id);
  visit("phase", record.phase), visit("settings", record.settings), visit("policy", record.policy);
  visit("certificate", record.authority.certificate), visit("key", record.authority.key);
  visit("networkNamespace", record.network_namespace), visit("servingLane", record.serving_lane);
  visit("syntheticV4", record.synthetic.v4), visit("syntheticV6", record.synthetic.v6),
      visit("gap", record.gap);
}

void save_record(const fs::path& directory, const Record& record) {
  std::string text = encode_json(record);
  replace_file(directory / "record.json", text, 0600);
  ::explicit_bzero(text.data(), text.size());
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
