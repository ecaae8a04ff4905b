// The kernel programs, loaded once for every sandbox of a node, and their pinned maps.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <string>
#include <vector>

#include "agent/core/datapath/socket/object_loader.hpp"
#include "common/host/cgroup.hpp"

namespace postern {

// Whose cgroup a program goes on.
enum class Side : std::uint8_t { sandbox, worker };

struct Program {
  std::string name;
  int fd = -1;
  std::uint32_t id = 0;
  bpf_attach_type hook{};
  Side side = Side::sandbox;
};

struct Maps {
  int sandboxes = -1;
  int sockets = -1;
  int rules = -1;
  int counters = -1;
  int events = -1;
  int flows = -1;
};

// Opens one of a node's maps, to read. Throws Error if they have another layout; empty if there is none.
Descriptor open_pinned_map(const fs::path& pins, std::string_view name);

class Programs {
 public:
  // Takes over the maps pinned below `pins`, and pins any that are missing. Throws, having changed
  // nothing, if they have another layout. `scratch` is where to make a cgroup for a moment.
  Programs(fs::path pins, const Cgroup& scratch, std::uint32_t event_bytes);

  const fs::path& pins() const { return pins_; }
  const Maps& maps() const { return maps_; }
  std::uint32_t sockets_map_id() const { return sockets_map_id_; }
  std::uint32_t event_bytes() const;
  // The packet floor comes first, so that the first link already denies.
  const std::vector<Program>& all() const { return programs_; }
  bool has_family_guard() const { return family_guard_ != nullptr; }
  // Does the program with this ID, perhaps an older binary's, use the same cgroup storage as ours?
  bool shares_storage(std::uint32_t program_id) const;
  // Pins again any map whose pin was removed, and says whether there was one.
  bool restore_pins() const;

 private:
  void try_family_guard(BpfObject object, const Cgroup& scratch);

  fs::path pins_;
  BpfObject map_owner_;
  std::vector<BpfObject> hooks_;
  BpfObject family_guard_;
  Maps maps_;
  std::uint32_t sockets_map_id_ = 0;
  std::vector<Program> programs_;
};

}  // namespace postern
