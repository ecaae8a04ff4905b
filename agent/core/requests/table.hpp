// The core's whole interface: every request, by the peer that may send it. Each is a method of one of the
// core's parts, and checks its arguments as untrusted.
//
// A request is a Channel frame with a ticket of the peer's choice, the place of its row, and its arguments.
// The reply has the ticket, and the result or an error's text. Requests begin in order. The reply to one that
// returns Async may come after later ones.
#pragma once

#include "agent/core/requests/files.hpp"
#include "agent/core/requests/gates.hpp"
#include "agent/core/requests/helpers.hpp"
#include "agent/core/requests/life.hpp"
#include "agent/core/requests/volumes.hpp"
#include "agent/core/requests/workers.hpp"
#include "agent/core/requests/workloads.hpp"

namespace postern::core {

template <auto... kMethods>
struct Rows {};

// clang-format off

// Only root can reach the control socket, so only its front may name a cgroup, a secret's file or a network
// namespace. It may be restarted from a newer build than the core's, so these two rows never change.
using ControlRequests = Rows<&Permits::grant, &Permits::withdraw>;

// The manager names nothing of the machine's but what the settings or the control socket have named, and pods.
using ManagerRequests = Rows<
    &Life::report_ready, &Life::await_end, &Life::report_empty,

    &Kernel::open, &Kernel::admit, &Kernel::hold, &Kernel::keep_permits, &Kernel::ensure, &Kernel::check,
    &Kernel::stage, &Kernel::discard, &Kernel::activate, &Kernel::deny_all, &Kernel::reset_connections,
    &Kernel::open_listeners, &Kernel::recover_listeners, &Kernel::release, &Kernel::close_unclaimed,
    &Kernel::is_attached, &Kernel::repair, &Kernel::counters, &Kernel::direct_flows,

    &Workloads::find, &Workloads::find_again, &Workloads::open_namespace, &Workloads::find_namespace,
    &Workloads::survey, &Workloads::search_ready_at, &Workloads::search_reads_kernel,
    &Workloads::choose_witness, &Workloads::keep_witness, &Workloads::witness_trouble,

    &Workers::spawn, &Workers::find, &Workers::is_outdated, &Workers::limit_memory,
    &Workers::has_memory_controller, &Workers::kill, &Workers::reap,

    &Helpers::start_front, &Helpers::start_compiler, &Helpers::end, &Helpers::start_minter,
    &Helpers::minter_memory, &Helpers::kill_minter, &Helpers::reap_minter, &Helpers::kill_earlier_minter,

    &Files::admit_secret, &Files::read_secret, &Files::read_issuer_key, &Files::write_trust,
    &Files::remove_trust, &Files::public_roots, &Files::resolver,

    &LogFile::settle, &LogFile::open, &LogFile::rotate, &LogFile::inode, &LogFile::hold_room,
    &LogFile::make_room, &RunFolder::save, &RunFolder::prune,

    &Pods::open, &Pods::find, &Pods::watch, &Pods::forget, &Pods::find_misplaced, &Pods::require_fit_runtime,
    &Pods::find_bypass, &Pods::is_stopped, &Pods::stop, &Pods::kill, &Pods::mark_gated, &Pods::unsent_for,
    &Pods::note_unsent_for, &Pods::has_several_processes, &Pods::find_network, &Pods::inspect,
    &Pods::resolvers, &Pods::account,

    &Volumes::find, &Volumes::put_gate, &Volumes::take_gate, &Volumes::shut, &Volumes::remove,
    &Volumes::write_trust, &Volumes::write_status, &Volumes::read_status,

    &Gates::follow, &Gates::open>;

// clang-format on

}  // namespace postern::core
