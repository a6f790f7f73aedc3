/* For /etc/ld.so.preload: adds each program's /proc/self/cmdline to the file LOG as it starts.
 * Polling would miss those that live for a millisecond. */
#include <fcntl.h>
#include <unistd.h>

static const char LOG[] = "/tmp/witnessed";

__attribute__((constructor)) static void witness(void) {
  static char bytes[1 << 18];
  int from = open("/proc/self/cmdline", O_RDONLY), to = open(LOG, O_WRONLY | O_APPEND);
  ssize_t size = read(from, bytes, sizeof bytes);
  if (size > 0 && write(to, bytes, (size_t)size) < size && to >= 0) _exit(1);
  close(from);
  close(to);
}
