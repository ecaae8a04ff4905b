// Lends connections to origins, and keeps them alive between requests.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "userspace-proxy/http/stream.hpp"
#include "userspace-proxy/io/agenda.hpp"

namespace postern::proxy {

class OriginConnection;
struct Connected;
struct Network;

class OriginPool final : public Origins, private Task {
 public:
  explicit OriginPool(Network& network);
  ~OriginPool() override;

  void request(const Route& route, Borrower& borrower) override;
  void withdraw(Borrower& borrower) override;

  // Cuts the idle connections that the settings no longer allow. Exchanges review those that they hold.
  void review();
  // No connection that exists now will carry another request.
  void retire_all();

  // For an HTTP/1 connection whose exchange is complete. False if it is not wanted.
  bool park(OriginConnection& connection);
  // The connection has settled, so the requests that waited for that can go on.
  void wake(OriginConnection& connection);
  // Its origin has asked for that.
  void fall_back_to_http1(OriginConnection& connection);
  void discard(OriginConnection& connection);

 private:
  struct Entry;
  struct Group;
  struct Waiter;

  void run() override;
  Group& group_for(const Route& route);
  void mark(Group& group);
  Entry* take(Group& group, const Route& route);
  void dispatch(Group& group);
  void on_dialled(Borrower& borrower, Connected outcome);
  bool allows(const Entry& entry, const EgressRule& rule) const;
  void sweep();

  Network& network_;
  std::unordered_map<std::string, std::vector<std::unique_ptr<Group>>> groups_;  // by the origin's host
  std::unordered_map<const OriginConnection*, std::unique_ptr<Entry>> entries_;
  std::unordered_map<const Borrower*, std::unique_ptr<Waiter>> waiters_;
  std::vector<Group*> marked_;
  std::size_t parked_ = 0;
  Timer sweeper_;
};

}  // namespace postern::proxy
