#include "evidence/map/samples.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "evidence/map/names.hpp"

namespace postern::map {
namespace {

constexpr std::size_t kMaxTextLength = 240;

std::size_t likeness_of(const AuditRecord& record) {
  std::size_t likeness = record.status;
  for (const auto text :
       {record.host, record.address, record.action, record.method, record.path, record.reason, record.comm}) {
    likeness = likeness * 31 + std::hash<std::string_view>{}(text);
  }
  for (const auto text : record.operations) likeness = likeness * 31 + std::hash<std::string_view>{}(text);
  return likeness;
}

Sample sample_of(const AuditRecord& record) {
  const auto pair = [](std::string_view left, std::string_view right) {
    return fmt::format("{}{}{}", left, left.empty() || right.empty() ? "" : " ", right);
  };
  return {.time = shown(record.time, kMaxTime),
          .sandbox = shown(record.sandbox_label(), kMaxTextLength),
          .destination = shown(record.destination(), kMaxTextLength),
          .action = shown(pair(record.layer, record.action), kMaxWordLength),
          .request = shown(
              pair(pair(record.method, record.path), fmt::format("{}", fmt::join(record.operations, " "))),
              kMaxTextLength),
          .reason = shown(record.reason, kMaxWordLength),
          .detail = shown(record.detail, kMaxTextLength),
          .rule = shown(record.rule, kMaxWordLength),
          .process = shown(pair(record.comm, record.pid == 0 ? "" : fmt::format("({})", record.pid)),
                           kMaxWordLength),
          .credentials = shown(fmt::format("{}", fmt::join(record.credentials, ", ")), kMaxTextLength),
          .seq = record.seq,
          .status = record.status,
          .count = record.count,
          .bytes_out = record.bytes_out,
          .bytes_in = record.bytes_in,
          .likeness = likeness_of(record)};
}

}  // namespace

std::uint64_t Sample::upload() const {
  return upload_of(bytes_out, count);
}

std::size_t Sample::weight() const {
  std::size_t sum = 160;
  for (const auto* text :
       {&sandbox, &destination, &action, &request, &reason, &detail, &rule, &process, &credentials}) {
    sum += text->size();
  }
  return sum;
}

// A record that tells a new story displaces a repeat. One with the largest upload yet always finds a place.
Sample* Samples::displaced_by(const AuditRecord& record) {
  const auto [smallest, largest] = std::ranges::minmax_element(kept_, {}, &Sample::upload);
  const bool is_largest = upload_of(record.bytes_out, record.count) > largest->upload();
  const std::size_t likeness = likeness_of(record);
  if (const auto twin = std::ranges::find(kept_, likeness, &Sample::likeness); twin != kept_.end())
    return is_largest ? &*twin : nullptr;
  const auto repeat = std::find_if(kept_.rbegin(), kept_.rend(), [&](const Sample& sample) {
    return &sample != &*largest && std::ranges::count(kept_, sample.likeness, &Sample::likeness) > 1;
  });
  if (repeat != kept_.rend()) return &*repeat;
  return is_largest ? &*smallest : nullptr;
}

std::ptrdiff_t Samples::offer(const AuditRecord& record, std::size_t most) {
  if (kept_.size() < most) return static_cast<std::ptrdiff_t>(kept_.emplace_back(sample_of(record)).weight());
  Sample* const place = kept_.empty() ? nullptr : displaced_by(record);
  if (place == nullptr) return 0;
  const auto before = static_cast<std::ptrdiff_t>(place->weight());
  *place = sample_of(record);
  return static_cast<std::ptrdiff_t>(place->weight()) - before;
}

void Samples::absorb(Samples other, std::size_t most) {
  std::ranges::move(other.kept_, std::back_inserter(kept_));
  thin_to(most);
}

void Samples::thin_to(std::size_t most) {
  if (kept_.size() <= most) return;
  std::ranges::sort(kept_, std::greater{}, &Sample::upload);
  kept_.resize(most);
  kept_.shrink_to_fit();
}

std::uint64_t Samples::largest_upload() const {
  return kept_.empty() ? 0 : std::ranges::max_element(kept_, {}, &Sample::upload)->upload();
}

std::size_t Samples::weight() const {
  std::size_t sum = 0;
  for (const Sample& sample : kept_) sum += sample.weight();
  return sum;
}

}  // namespace postern::map
