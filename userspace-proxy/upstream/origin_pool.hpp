// Lends connections to origins, and keeps them alive between requests.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/event_loop.hpp"
#include "userspace-proxy/http/stream.hpp"

namespace postern::proxy {

class Connector;
class Http1Origin;
class Link;
struct Services;

class OriginPool final : public Origins {
 public:
  explicit OriginPool(Services& services);
  ~OriginPool() override;

  void request(const Route& route, Borrower& borrower) override;
  void withdraw(Borrower& borrower) override;

  // Cuts the idle connections that the settings no longer allow. Exchanges review those that they hold.
  void review();
  // No connection that exists now will carry another request.
  void retire_all();

  // For a connection whose exchange is complete. False if it is not wanted.
  bool park(Http1Origin& connection);
  void discard(Http1Origin& connection);

 private:
  struct Entry;

  Entry* take_idle(const Route& route);
  void adopt(const Route& route, Borrower& borrower, std::unique_ptr<Link> link, const Address& address);
  void lend(Entry& entry, const Route& route, Borrower& borrower, bool reused);
  bool allows(const Entry& entry, const EgressRule& rule) const;
  void sweep();

  Services& services_;
  std::unordered_map<const Http1Origin*, std::unique_ptr<Entry>> entries_;
  std::unordered_map<std::string, std::vector<Entry*>> idle_;  // by host, the latest last
  std::size_t idle_count_ = 0;
  std::unordered_map<const Borrower*, std::unique_ptr<Connector>> connectors_;
  Timer sweeper_;
};

}  // namespace postern::proxy
