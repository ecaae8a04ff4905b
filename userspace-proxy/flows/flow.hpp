// A connection from the sandbox, and the set of all that are open.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/io/agenda.hpp"

namespace postern::proxy {

struct Services;

class Flow : public Task {
 public:
  explicit Flow(Services& services);

  // The settings have changed: cut what they no longer allow, and drop every view into the old ones.
  virtual void review() = 0;

 protected:
  // Does what can be done now. False once the flow is over.
  virtual bool advance() = 0;
  // Records the fault, resets the sockets and calls end().
  virtual void cut(const Fault& fault) = 0;
  // The flow is destroyed before the agenda next rests.
  void end();
  bool ended() const { return ended_; }
  Services& services() const { return services_; }

 private:
  friend class Flows;

  void run() final;

  Services& services_;
  std::list<std::unique_ptr<Flow>>::iterator entry_;
  bool ended_ = false;
};

class Flows {
 public:
  std::size_t size() const { return flows_.size(); }
  void add(std::unique_ptr<Flow> flow);
  void review();
  void schedule_all();
  void when_empty(std::function<void()> callback) { on_empty_ = std::move(callback); }

 private:
  friend class Flow;

  void remove(Flow& flow);

  std::list<std::unique_ptr<Flow>> flows_;
  std::function<void()> on_empty_;
};

}  // namespace postern::proxy
