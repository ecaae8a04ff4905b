#include "agent/core/requests/volumes.hpp"

#include <sys/xattr.h>

#include <boost/json.hpp>

#include "agent/core/pods/stop.hpp"
#include "kube-client/names.hpp"

namespace postern::core {
namespace {

constexpr const char* kStatusFile = "status.json";

// As the kubelet noted it before it asked for the volume; empty if it has not. It writes the note anew for
// each publish, and not in one step.
std::string driver_of(const fs::path& folder) {
  boost::system::error_code error;
  const auto note =
      boost::json::parse(try_read_file(folder.parent_path() / "vol_data.json").value_or(""), error);
  const boost::json::value* name = note.find_pointer("/driverName", error);
  return name != nullptr && name->is_string() ? std::string(name->get_string()) : "";
}

// The kubelet has no read-only volume relabelled, and SELinux lets no container read the kubelet's own files.
// New files take the folder's type. A node with no labels, or with another policy's, is left as it is.
void label_for_containers(const fs::path& folder) {
  constexpr const char* kAttribute = "security.selinux";
  constexpr std::string_view kReadable = "system_u:object_r:container_file_t:s0";
  std::array<char, 256> label{};
  if (::lgetxattr(folder.c_str(), kAttribute, label.data(), label.size() - 1) < 0 ||
      std::string_view(label.data()).find("var_lib_t:") == std::string_view::npos)
    return;
  check(::lsetxattr(folder.c_str(), kAttribute, kReadable.data(), kReadable.size(), 0),
        "give {} the SELinux label {}", folder.native(), kReadable);
}

}  // namespace

VolumeFacts Volumes::find(const VolumeId& volume) const {
  kubernetes::require_plain_name(volume.pod_uid);
  kubernetes::require_plain_name(volume.name);
  const fs::path folder = settings_.kubernetes.value().kubelet_directory / "pods" / volume.pod_uid /
                          "volumes/kubernetes.io~csi" / volume.name / "mount";
  const std::string driver = driver_of(folder);
  const bool has_gate = gate_of(volume).is_at(folder);
  if ((!driver.empty() && driver != kube::kDriverName) || (kubernetes::is_mount_point(folder) && !has_gate))
    throw Error("{} is another driver's volume", folder.native());
  std::error_code missing;
  return {folder, !driver.empty(), has_gate, fs::is_symlink(folder, missing)};
}

void Volumes::put_gate(const VolumeId& volume) const {
  gate_of(volume).put_at(find(volume).folder);
}

void Volumes::take_gate(const VolumeId& volume) const {
  gate_of(volume).take_from(find(volume).folder);
}

void Volumes::shut(const VolumeId& volume) const {
  kubernetes::shut_volume(find(volume).folder);
}

void Volumes::remove(const VolumeId& volume) const {
  const fs::path folder = find(volume).folder;
  gate_of(volume).take_from(folder);
  remove_tree(folder);
}

fs::path Volumes::files_of(const VolumeId& volume, bool is_gated) const {
  const fs::path folder = find(volume).folder;
  return is_gated ? gate_of(volume).files() : folder;
}

void Volumes::write_trust(const VolumeId& volume, bool is_gated, const TrustFiles& files) const {
  const fs::path folder = files_of(volume, is_gated);
  make_directory(folder, 0755);
  label_for_containers(folder);
  write_trust_files(folder, files);
}

void Volumes::write_status(const VolumeId& volume, bool is_gated, const std::string& text) const {
  replace_file(files_of(volume, is_gated) / kStatusFile, text, 0644);
}

std::optional<std::string> Volumes::read_status(const VolumeId& volume, bool is_gated) const try {
  const Descriptor file = open_file(files_of(volume, is_gated) / kStatusFile, O_PATH | O_NOFOLLOW);
  if (!fs::is_regular_file(path_of(file.get()))) return std::nullopt;
  return read_file(path_of(file.get()), std::size_t{1} << 20U);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace postern::core
