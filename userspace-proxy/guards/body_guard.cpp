#include "userspace-proxy/guards/body_guard.hpp"

#include "common/policy/git.hpp"
#include "userspace-proxy/guards/lfs_batch.hpp"

namespace postern::proxy {
namespace {

Fault batch_too_large() {
  return {Reason::ambiguous_body,
          "an LFS batch call may take " + std::to_string(kMaxLfsBatchBytes) + " bytes"};
}

}  // namespace

std::optional<Fault> BodyGuard::begin(const Matcher& matcher, const Destination& destination,
                                      const Head& request, const EgressRule& rule) {
  if (!rule.git.empty() && is_lfs_batch(request.method, request.path)) {
    if (request.length > kMaxLfsBatchBytes) return batch_too_large();
    collecting_ = true;
  }
  MethodFieldWatch watch(request);
  if (!watch.applies() || !matcher.method_matters(destination.host, destination.dialled.port, request.method,
                                                  request.path, request.query)) {
    return std::nullopt;
  }
  if (watch.is_blind())
    return Fault{Reason::ambiguous_body, "the body's compression or charset could hide a _method field"};
  watch_ = std::move(watch);
  return std::nullopt;
}

std::optional<Fault> BodyGuard::on_body(std::string_view bytes) {
  if (watch_ && watch_->finds(bytes))
    return Fault{Reason::method_override, "the body has a _method field, or zero bytes that could hide one"};
  if (!collecting_) return std::nullopt;
  if (collected_.size() + bytes.size() > kMaxLfsBatchBytes) return batch_too_large();
  collected_ += bytes;
  return std::nullopt;
}

std::optional<Fault> BodyGuard::end_collecting(const Head& request) {
  collecting_ = false;
  operation_ = read_lfs_operation(request, collected_);
  if (operation_ != LfsOperation::unread) return std::nullopt;
  return Fault{Reason::ambiguous_body,
               "an LFS batch call must be plain JSON with one operation, download or upload"};
}

bool BodyGuard::suffices(const Matcher& matcher, const Destination& destination, const Head& request,
                         const EgressRule& rule) const {
  BodyGuard anew;
  if (anew.begin(matcher, destination, request, rule)) return false;
  return (!anew.watch_ || watch_) && (!anew.collecting_ || collecting_ || operation_ != LfsOperation::unread);
}

}  // namespace postern::proxy
