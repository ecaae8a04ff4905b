// A folder with a signing key, and logs that the real writer has made in it.
#pragma once

#include <gmock/gmock.h>
#include <openssl/pem.h>

#include "agent/manager/audit/audit_log.hpp"
#include "common/error.hpp"
#include "evidence/verifier.hpp"

namespace postern {

using Lines = std::vector<std::string>;

struct ScratchLog : testing::Test {
  ~ScratchLog() override { remove_tree(folder); }

  static fs::path make_folder() {
    std::string name = fs::temp_directory_path() / "postern-evidence-XXXXXX";
    return ::mkdtemp(name.data());
  }

  fs::path save_key(const char* name, EVP_PKEY* made) const {
    BIO* file = BIO_new_file((folder / name).c_str(), "w");
    PEM_write_bio_PrivateKey(file, made, nullptr, nullptr, 0, nullptr, nullptr);
    BIO_free(file);
    EVP_PKEY_free(made);
    return folder / name;
  }

  std::unique_ptr<AuditLog> open(Rotation rotation = {}) const {
    auto audit = std::make_unique<AuditLog>(std::vector<Descriptor>{}, "node",
                                            AuditOptions{EvidenceKey::read_private(key)});
    audit->add_sink(AuditSink(log, rotation));
    audit->continue_sequence(folder / "chain");
    return audit;
  }

  static void record(AuditLog& audit, int count, std::string_view host = "a.test") {
    for (int number = 0; number < count; ++number) {
      audit.write({.id = 7, .name = "box"}, FlowEvent{.time = std::chrono::system_clock::now(),
                                                      .layer = Layer::tls,
                                                      .verdict = Verdict::allow,
                                                      .action = Action::pass,
                                                      .reason = Reason::allowed,
                                                      .host = host,
                                                      .port = 443,
                                                      .bytes_out = 10});
      audit.flush();
    }
  }

  Lines lines() const {
    const std::string text = read_file(log);
    const std::vector<std::string_view> parts = split(text, "\n");
    return {parts.begin(), parts.end()};
  }

  std::string save(const Lines& content, const char* name = "copy", std::string_view ending = "\n") const {
    std::string text;
    for (const std::string& line : content) text.append(line).append(ending);
    replace_file(folder / name, text, 0600);
    return folder / name;
  }

  Verification verify(const Lines& files) const {
    return verify_logs(files, {EvidenceKey::read_public(key)});
  }

  const fs::path folder = make_folder();
  const fs::path log = folder / "audit.jsonl";
  fs::path key = save_key("key.pem", EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"));
};

inline std::set<std::string> kinds(const std::vector<LogFinding>& findings) {
  std::set<std::string> found;
  for (const LogFinding& finding : findings) found.insert(finding.kind);
  return found;
}

}  // namespace postern
