// A state file in memory, and the agent's reading of it.
#pragma once

#include <functional>
#include <list>
#include <string>
#include <vector>

#include "common/descriptor.hpp"
#include "common/worker/state_file.hpp"

namespace postern::rig {

Descriptor make_state_file();
// Throws Error, naming `what`, if it does not come true in a generous time.
void await(const std::string& what, const std::function<bool()>& condition);

// The views of its events last as long as it does.
class Record {
 public:
  Record() : file_(make_state_file()), reader_(file_.get()) {}

  int fd() const { return file_.get(); }
  StateReader& reader() { return reader_; }
  // Of both lanes, so far.
  const std::vector<FlowEvent>& events();
  std::vector<FlowEvent> events(Layer layer, Reason reason);
  // The `ordinal`th such event, once it is there.
  FlowEvent await_event(Layer layer, Reason reason, std::size_t ordinal = 1);
  bool mentions(std::string_view text);

 private:
  Descriptor file_;
  StateReader reader_;
  std::vector<FlowEvent> events_;
  std::list<std::string> texts_;
};

}  // namespace postern::rig
