// With LD_PRELOAD, shows a process the files under SIMULATED_ROOT in place of the kernel's: all of /sys/class,
// and each other file of /sys and /proc that is there. A FIFO answers EAGAIN, as a sensor that is off does.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define STARTS(path, prefix) (strncmp(path, prefix, strlen(prefix)) == 0)

static const char *simulated(const char *path) {
  static __thread char moved[PATH_MAX];
  struct stat64 status;
  if (!STARTS(path, "/sys/") && !STARTS(path, "/proc/")) return path;
  snprintf(moved, sizeof moved, "%s%s", getenv("SIMULATED_ROOT"), path);
  int is_file = REAL(stat64)(moved, &status) == 0 && !S_ISDIR(status.st_mode);
  return is_file || STARTS(path, "/sys/class/") ? moved : path;
}

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  const char *moved = simulated(path);
  return REAL(open64)(moved, moved == path ? flags : flags | O_NONBLOCK, mode);
}

DIR *opendir(const char *path) { return REAL(opendir)(simulated(path)); }
int stat64(const char *path, struct stat64 *status) { return REAL(stat64)(simulated(path), status); }
int lstat64(const char *path, struct stat64 *status) { return REAL(lstat64)(simulated(path), status); }

// A Python that was built for an old glibc, as conda's is, calls these two instead.
int __xstat64(int version, const char *path, struct stat64 *status) { return stat64(path, status); }
int __lxstat64(int version, const char *path, struct stat64 *status) { return lstat64(path, status); }
