// The machine's trusted roots, indexed by subject. Decoding them all would take longer than starting a
// sandbox.
#pragma once

#include <openssl/types.h>

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace postern {

class PublicRoots {
 public:
  // Empty if the machine has no bundle: then only the operator's authorities verify.
  static PublicRoots of_system();

  PublicRoots() = default;
  // Skips whatever is not a certificate.
  explicit PublicRoots(std::string_view pem);

  std::size_t size() const { return by_subject_.size(); }
  // Adds every root with this subject, unless `added`, which belongs to the store, says that it has them.
  void add_to(X509_STORE* store, const X509_NAME* subject, std::unordered_set<unsigned long>& added) const;

 private:
  std::unordered_multimap<unsigned long, std::string> by_subject_;  // DER, by the name's hash
};

}  // namespace postern
