// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Looks through a thread's descriptors for sockets that need the agent's attention. It is attached to
// nothing: the agent calls it.
//
// It only reads memory. /proc/PID/fd, pidfd_getfd() and the task_file iterator each take a reference to the
// file, and a socket that is closed just then keeps its port for a moment.
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include <bpf/bpf_core_read.h>

#include "socket_search.h"

// BPF_CORE_READ declares its result with the field's own type, which is const here, and fills it afterwards.
#if __has_warning("-Wdefault-const-init-var-unsafe")
#pragma clang diagnostic ignored "-Wdefault-const-init-var-unsafe"
#endif

char licence[] SEC("license") = "GPL";

// The parts that are read of the kernel's types. libbpf finds their places in the running kernel.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct hlist_node {
  struct hlist_node* next;
};
struct hlist_head {
  struct hlist_node* first;
};
struct inode {
  unsigned short i_mode;
  unsigned long i_ino;
};
struct file {
  struct inode* f_inode;
  void* private_data;
};
struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};
struct files_struct {
  struct fdtable* fdt;
};
struct task_struct {
  struct hlist_node pid_links[1];
  struct files_struct* files;
};
struct pid {
  struct hlist_head tasks[1];
};
struct proc_inode {
  struct pid* pid;
  struct inode vfs_inode;
};
struct kernfs_node {
  __u64 id;
};
struct cgroup_subsys_state {
  struct cgroup* cgroup;
  struct cgroup_subsys_state* parent;
};
struct cgroup {
  struct cgroup_subsys_state self;
  struct kernfs_node* kn;
};
struct bpf_map {
  __u32 id;
};
struct bpf_local_storage_map {
  struct bpf_map map;
};
struct bpf_local_storage_data {
  struct bpf_local_storage_map* smap;
  __u8 data[];
};
struct bpf_local_storage_elem {
  struct hlist_node snode;
  struct bpf_local_storage_data sdata;
};
struct bpf_local_storage {
  struct hlist_head list;
};
struct sock_common {
  unsigned short skc_family;
  unsigned char skc_state;
};
struct sock_cgroup_data {
  struct cgroup* cgroup;
};
struct sock {
  struct sock_common __sk_common;
  struct sock_cgroup_data sk_cgrp_data;
  struct bpf_local_storage* sk_bpf_storage;
};
struct socket {
  short type;
  struct file* file;
  struct sock* sk;
};
#pragma clang attribute pop

#define CONTAINER(pointer, type, member) ((type*)((char*)(pointer) - bpf_core_field_offset(type, member)))

enum { AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10, AF_NETLINK = 16, SOCK_STREAM = 1 };
enum { S_IFMT = 0170000, S_IFSOCK = 0140000 };
// A socket past either of the last two limits is taken to have no record, or to be foreign.
enum { DESCRIPTORS_PER_CALL = 128, MAX_STORAGE_MAPS = 16, MAX_CGROUP_DEPTH = 32 };

static __always_inline struct file* file_at(const struct files_struct* files, __u64 fd) {
  const struct fdtable* table = BPF_CORE_READ(files, fdt);
  struct file* file = 0;
  if (fd < BPF_CORE_READ(table, max_fds))
    bpf_probe_read_kernel(&file, sizeof(void*), BPF_CORE_READ(table, fd) + fd);
  return file;
}

static __always_inline const struct task_struct* thread_at(__u32 proc_fd) {
  const struct task_struct* caller = (void*)bpf_get_current_task();
  const struct file* directory = file_at(BPF_CORE_READ(caller, files), proc_fd);
  const struct proc_inode* inode = CONTAINER(BPF_CORE_READ(directory, f_inode), struct proc_inode, vfs_inode);
  const struct hlist_node* link = BPF_CORE_READ(inode, pid, tasks[0].first);
  return link ? CONTAINER(link, struct task_struct, pid_links) : 0;
}

static __always_inline void read_record(const struct sock* sk, __u32 map, struct postern_socket* record) {
  const struct hlist_node* node = BPF_CORE_READ(sk, sk_bpf_storage, list.first);
  for (int step = 0; step < MAX_STORAGE_MAPS && node; ++step, node = BPF_CORE_READ(node, next)) {
    const struct bpf_local_storage_elem* element = CONTAINER(node, struct bpf_local_storage_elem, snode);
    if (BPF_CORE_READ(element, sdata.smap, map.id) != map) continue;
    bpf_probe_read_kernel(record, sizeof *record, &element->sdata.data);
    return;
  }
}

static __always_inline bool was_made_within(const struct sock* sk, __u64 cgroup_id) {
  const struct cgroup* cgroup = BPF_CORE_READ(sk, sk_cgrp_data.cgroup);
  for (int step = 0; step < MAX_CGROUP_DEPTH && cgroup; ++step) {
    if (BPF_CORE_READ(cgroup, kn, id) == cgroup_id) return true;
    cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
  }
  return false;
}

// Describes the descriptor `next`, and says whether it is wanted. It is global so as to be verified once.
__noinline int examine(struct postern_socket_search* search) {
  if (!search) return false;
  const struct files_struct* files = (void*)search->table;
  const struct file* file = file_at(files, search->next);
  if (!file || (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK) return false;
  struct postern_held_socket* found = &search->found;
  *found = (struct postern_held_socket){.inode = BPF_CORE_READ(file, f_inode, i_ino), .fd = search->next};
  // A socket's name in a file system can be opened too, with O_PATH.
  const struct socket* socket = BPF_CORE_READ(file, private_data);
  const struct sock* sk = BPF_CORE_READ(socket, sk);
  if (!sk || BPF_CORE_READ(socket, file) != file) return false;
  found->family = BPF_CORE_READ(sk, __sk_common.skc_family);
  if (found->family == AF_UNIX || found->family == AF_NETLINK) return false;

  if (found->family == AF_INET || found->family == AF_INET6) {
    const __u8 state = BPF_CORE_READ(sk, __sk_common.skc_state);
    found->is_connection =
        BPF_CORE_READ(socket, type) == SOCK_STREAM && state != BPF_TCP_CLOSE && state != BPF_TCP_LISTEN;
    read_record(sk, search->sockets_map, &found->record);
    if (found->record.sandbox != search->sandbox) {
      found->is_foreign = !was_made_within(sk, search->sandbox);
    } else if (!found->is_connection || found->record.generation >= search->stale_before) {
      return false;
    }
  }
  // If the socket was closed meanwhile, the reads may have met memory that is something else by now.
  return file_at(files, search->next) == file && BPF_CORE_READ(file, f_inode, i_ino) == found->inode;
}

SEC("syscall")
int search_sockets(struct postern_socket_search* request) {
  struct postern_socket_search search = *request;
  const struct task_struct* thread = thread_at(search.thread);
  const struct files_struct* files = BPF_CORE_READ(thread, files);
  const __u32 end = BPF_CORE_READ(files, fdt, max_fds);
  search.table = (__u64)files;
  bool found = false;
  for (int step = 0; step < DESCRIPTORS_PER_CALL && search.next < end && !found; ++step, ++search.next)
    found = examine(&search);
  *request = search;
  if (thread_at(search.thread) != thread || BPF_CORE_READ(thread, files) != files) return POSTERN_SEARCH_LOST;
  if (found) return POSTERN_SEARCH_FOUND;
  return search.next < end ? POSTERN_SEARCH_PAUSED : POSTERN_SEARCH_ENDED;
}
