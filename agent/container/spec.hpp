// Judges and edits a container's OCI spec. It does no I/O.
#pragma once

#include <boost/json/object.hpp>
#include <string>

#include "agent/manager/credentials/trust.hpp"

namespace postern::container {

constexpr std::string_view kPolicyAnnotation = "postern.dev/policy";
constexpr std::string_view kTrustMount = "/run/postern";

// All of these throw Error, with the fix, on what cannot be held, and std::exception on a malformed spec.

// It is fit to be a file's name.
std::string policy_name(const boost::json::object& spec);
// Does a JSON text have the annotation's name anywhere, however it is escaped?
bool mentions_annotation(std::string_view json);

void require_own_namespaces(const boost::json::object& spec);
// The agent is not asked about an exec, so this judges the capabilities as it would.
void require_unprivileged(const boost::json::object& process);
// Sets the variables, and drops NET_RAW.
void edit_process(boost::json::object& process, const Environment& environment);
// Shows `trust` at kTrustMount, and makes resolv.conf read-only, since the worker goes by it.
void edit_mounts(boost::json::object& spec, const fs::path& trust);
// The host's name for the container's resolv.conf; empty if that is the image's own.
fs::path resolver_file(const boost::json::object& spec);

}  // namespace postern::container
