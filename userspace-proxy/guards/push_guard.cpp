#include "userspace-proxy/guards/push_guard.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/words.hpp"
#include "userspace-proxy/body/representation.hpp"

namespace postern::proxy {
namespace {

constexpr std::string_view kFlush = "0000";
// What the older of the two side bands has room for.
constexpr std::size_t kMaxBandBytes = 995;

std::string packet(std::string_view text) {
  return fmt::format("{:04x}{}", text.size() + kFlush.size(), text);
}

std::string in_side_band(std::string_view bytes) {
  std::string banded;
  for (std::size_t at = 0; at < bytes.size(); at += kMaxBandBytes)
    banded += packet('\1' + std::string(bytes.substr(at, kMaxBandBytes)));
  return banded += kFlush;
}

}  // namespace

std::optional<Fault> PushGuard::on_head(Head& request) {
  const bool judges = context().api == Api::git;
  if (!judges && (request.method != "POST" || !request.path.ends_with("/git-receive-pack")))
    return std::nullopt;
  push_ = std::make_unique<Push>(context());
  std::string coding;
  std::optional<Fault> fault =
      read_representation(request, "application/x-git-receive-pack-request", Reason::ambiguous_body, coding);
  // git's own server reads any other coding as none.
  if (!fault && !coding.empty() && coding != "gzip")
    fault = {Reason::ambiguous_body, "a push may be compressed only with gzip"};
  if (fault) push_->reader.refuse(fault->detail);
  push_->decoder = make_decoder(coding);
  return judges ? fault : std::nullopt;
}

void PushGuard::read(std::string_view bytes) {
  PushReader& reader = push_->reader;
  const auto feed = [&](std::string_view part) {
    reader.feed(part);
    return !reader.is_done();
  };
  if (!push_->decoder) {
    feed(bytes);
  } else if (run_decoder(*push_->decoder, bytes, feed).failed) {
    reader.refuse("the push does not decompress");
  }
  if (reader.is_done()) end_reading();
}

void PushGuard::end_reading() {
  push_->reader.end();
  push_->decoder.reset();
  if (push_->reader.flaw().empty()) context().operations = push_->reader.take_refs();
}

std::optional<Fault> PushGuard::on_body(std::string_view bytes) {
  if (!push_) return std::nullopt;
  if (!push_->reader.is_done()) read(bytes);
  return collects() ? push_->start.append(bytes) : std::nullopt;
}

std::optional<Fault> PushGuard::on_trailers(Fields&) {
  if (push_ && !push_->reader.is_done()) end_reading();
  return std::nullopt;
}

std::optional<Fault> PushGuard::end_collecting(Head&) {
  const PushReader& reader = push_->reader;
  if (!reader.is_done()) end_reading();
  push_->collects = false;
  if (!reader.flaw().empty()) return Fault{Reason::ambiguous_body, reader.flaw()};
  if (reader.merging_option().empty()) return std::nullopt;
  return Fault{Reason::unsupported_request, "with the push option " + quote(reader.merging_option()) +
                                                " the server would change another ref"};
}

// git shows nothing of a reply that is not 200, so this is a report as a server's hook would cause it.
std::optional<OwnReply> PushGuard::word_refusal(const Fault& fault) const {
  if (context().api != Api::git || !push_) return std::nullopt;
  const PushReader& reader = push_->reader;
  if (!reader.has_capability("report-status") && !reader.has_capability("report-status-v2"))
    return std::nullopt;

  const std::vector<Operation>& refs = context().operations;
  const auto is_refused = [&](const Operation& ref) { return !context().allows(ref); };
  const bool by_refs = fault.reason == Reason::ref_not_allowed && std::ranges::any_of(refs, is_refused);
  const std::string why = refusal_text(by_refs ? Fault{fault.reason} : fault);
  std::string report = packet(fmt::format("unpack {}\n", refs.empty() ? why : "ok"));
  for (const Operation& ref : refs) {
    report += packet(
        fmt::format("ng {} {}\n", ref.name,
                    !by_refs || is_refused(ref) ? why : "postern: another ref of this push is refused"));
  }
  report += kFlush;
  if (reader.has_capability("side-band-64k") || reader.has_capability("side-band"))
    report = in_side_band(report);
  return OwnReply{.content_type = "application/x-git-receive-pack-result",
                  .body = std::move(report),
                  .after_request = true};
}

void PushGuard::describe(FlowEvent& event, std::string& detail) const {
  if (push_ && !push_->reader.flaw().empty() && event.reason != Reason::ambiguous_body)
    add_note(detail, "its refs could not be read");
}

}  // namespace postern::proxy
