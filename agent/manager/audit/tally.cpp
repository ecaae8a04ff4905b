#include "agent/manager/audit/tally.hpp"

#include <fcntl.h>

#include <type_traits>

namespace postern {
namespace {

static_assert(std::has_unique_object_representations_v<TallyRow>, "rows are compared and stored as bytes");

std::string_view key_bytes(const TallyRow::Key& key) {
  return {reinterpret_cast<const char*>(&key), sizeof key};
}

}  // namespace

Tally::Tally(fs::path file) : path_(std::move(file)) {
  const std::string bytes = try_read_file(path_).value_or("");
  for (std::size_t at = 0; at + sizeof(TallyRow) <= bytes.size(); at += sizeof(TallyRow)) {
    TallyRow row;
    std::memcpy(static_cast<void*>(&row), &bytes[at], sizeof row);
    insert(row);
  }
}

std::size_t Tally::insert(const TallyRow& row) {
  places_.emplace(std::hash<std::string_view>{}(key_bytes(row.key)), rows_.size());
  ++rows_of_verdict_.at(static_cast<std::size_t>(row.key.verdict));
  rows_.push_back(row);
  return rows_.size() - 1;
}

std::optional<std::size_t> Tally::find(const TallyRow::Key& key) const {
  // Most events are like the one before, and a key is long to hash.
  if (!rows_.empty() && key_bytes(rows_[latest_].key) == key_bytes(key)) return latest_;
  for (auto [found, end] = places_.equal_range(std::hash<std::string_view>{}(key_bytes(key))); found != end;
       ++found) {
    if (key_bytes(rows_[found->second].key) == key_bytes(key)) return found->second;
  }
  return std::nullopt;
}

bool Tally::has_room(const TallyRow::Key& key, std::size_t max_rows) const {
  return rows_of_verdict_.at(static_cast<std::size_t>(key.verdict)) < max_rows || find(key);
}

void Tally::clear() {
  ::unlink(path_.c_str());
  *this = Tally(path_);
}

std::size_t Tally::row_for(const TallyRow::Key& key) {
  if (const std::optional<std::size_t> place = find(key)) return *place;
  if (key.folded || rows_of_verdict_.at(static_cast<std::size_t>(key.verdict)) < kMaxRows)
    return insert({key});
  return row_for({.layer = key.layer,
                  .verdict = key.verdict,
                  .reason = key.has_failed() ? key.reason : Reason::none,
                  .folded = true});
}

void Tally::add(const FlowEvent& event) {
  // The connection that follows has an event of its own.
  if (event.layer == Layer::dns && event.verdict != Verdict::deny) return;
  const bool is_address = event.host.empty() && event.address;
  const TallyRow::Key key{.host = is_address ? std::string_view(event.address->text()) : event.host,
                          .rule = event.rule,
                          .credentials = event.credentials,
                          .model = event.model,
                          .protocol = event.protocol,
                          .port = event.port,
                          .layer = event.layer,
                          .verdict = event.verdict,
                          .reason = event.reason,
                          .is_address = is_address,
                          .inbound = event.inbound,
                          .unchecked = event.unchecked};
  add(key, event, event.action == Action::traffic ? 0 : 1);
}

void Tally::add(const TallyRow::Key& key, const FlowEvent& event, std::uint64_t count) {
  latest_ = row_for(key);
  changed_.insert(latest_);
  TallyRow& row = rows_[latest_];
  add_up(row.count, count);
  add_up(row.bytes_out, event.bytes_out);
  add_up(row.bytes_in, event.bytes_in);
  add_up(row.tokens, event.tokens);
  row.last_ns = std::chrono::nanoseconds(event.time.time_since_epoch()).count();
  if (row.first_ns == 0) row.first_ns = row.last_ns;
  if (event.pid == 0) return;
  row.pid = event.pid;
  row.comm = event.comm;
}

bool Tally::save() {
  if (!changed_.empty() && !file_) file_.reset(::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  for (; !changed_.empty(); changed_.erase(changed_.begin())) {
    const std::size_t place = *changed_.begin();
    const auto offset = static_cast<off_t>(place * sizeof(TallyRow));
    if (::pwrite(file_.get(), &rows_[place], sizeof(TallyRow), offset) != sizeof(TallyRow)) return false;
  }
  return true;
}

}  // namespace postern
