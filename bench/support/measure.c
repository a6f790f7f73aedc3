/* measure REPORT COMMAND [ARG...]: runs COMMAND and writes its wall seconds, the CPU seconds of all
 * its descendants, the peak KiB of the largest, and the CPU seconds of its first thread alone. It
 * then ends what COMMAND left running, such as OpenSSH's master connections, so that their CPU
 * counts and the next run is cold. */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double seconds(struct timeval time) { return (double)time.tv_sec + time.tv_usec / 1e6; }

/* The process has ended, but has not been reaped. */
static double first_thread_seconds(pid_t pid) {
  char path[64], nanoseconds[64];
  snprintf(path, sizeof path, "/proc/%d/schedstat", pid);
  FILE *file = fopen(path, "r");
  if (!file || !fgets(nanoseconds, sizeof nanoseconds, file)) err(1, "%s", path);
  fclose(file);
  return strtod(nanoseconds, NULL) / 1e9;
}

static void end_orphans(void) {
  char *pid = NULL;
  size_t size = 0;
  do {
    FILE *children = fopen("/proc/thread-self/children", "r");
    if (!children) err(1, "cannot list the processes left running");
    while (getdelim(&pid, &size, ' ', children) > 0) kill((pid_t)strtol(pid, NULL, 10), SIGKILL);
    fclose(children);
  } while (wait(NULL) > 0);
  free(pid);
}

int main(int argc, char **argv) {
  if (argc < 3) errx(2, "usage: measure REPORT COMMAND [ARG...]");
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) err(1, "prctl");

  double start = now();
  pid_t child = fork();
  if (child == 0) {
    execvp(argv[2], argv + 2);
    err(127, "%s", argv[2]);
  }
  siginfo_t ending;
  if (child < 0 || waitid(P_PID, (id_t)child, &ending, WEXITED | WNOWAIT) < 0)
    err(1, "%s", argv[2]);
  double wall = now() - start, thread = first_thread_seconds(child);
  end_orphans();

  struct rusage usage;
  getrusage(RUSAGE_CHILDREN, &usage);
  FILE *report = fopen(argv[1], "w");
  if (!report) err(1, "%s", argv[1]);
  double cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);
  fprintf(report, "%f %f %ld %f\n", wall, cpu, usage.ru_maxrss, thread);
  fclose(report);
  return ending.si_status + (ending.si_code == CLD_EXITED ? 0 : 128);
}
