/* moonherd.core.signals: asks Lua to stop, and leaves by itself when Lua cannot answer.
 *
 * Only the command loads it. Its state is static because signal handlers are the process's. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <termios.h>
#include <unistd.h>

#include "support/class.h"
#include "support/waker.h"

/* How long a plan that never waits may keep SIGTERM or SIGHUP from being heard. */
enum { UNANSWERED_SECONDS = 5 };
enum { DUPLICATE_NS = 50 * 1000 * 1000 };

static struct {
  atomic_int received;
  _Atomic uint64_t last_signal;
  atomic_bool listening, drawn;
  uv_async_t bell;
  mh_waker waker;
  int terminal; /* A standard stream that is one, or -1. */
  struct termios mode;
} state;

static void leave(int number) {
  static const char erase[] = "\r\033[C\033[J\r\033[K";
  pid_t foreground = tcgetpgrp(state.terminal);
  /* Nothing here may wait for the terminal, which Ctrl-S may have stopped. */
  if (state.terminal >= 0 && (foreground < 0 || foreground == getpgrp())) {
    tcflush(state.terminal, TCIFLUSH);
    tcsetattr(state.terminal, TCSANOW, &state.mode);
  }
  bool takes_output = poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) == 1;
  if (state.drawn && takes_output && write(STDERR_FILENO, erase, sizeof erase - 1) < 0) errno = 0;
  _exit(128 + number);
}

/* timeout(1) sends its one signal twice: to its child, and then to the child's group. */
static bool is_duplicate(const siginfo_t *info) {
  uint64_t now = uv_hrtime();
  bool duplicate = info->si_code == SI_USER && now - state.last_signal < DUPLICATE_NS;
  if (!duplicate) state.last_signal = now;
  return duplicate;
}

/* Only SIGINT insists: SIGHUP comes from both the kernel and the shell when a terminal closes. */
static void on_signal(int number, siginfo_t *info, void *context) {
  (void)context;
  int saved = errno, none = 0;
  bool first = atomic_compare_exchange_strong(&state.received, &none, number);
  if (number == SIGALRM || !state.listening) leave(state.received);
  if (number == SIGINT && !is_duplicate(info) && !first) leave(number);
  if (number != SIGINT) alarm(UNANSWERED_SECONDS);
  uv_async_send(&state.bell);
  errno = saved;
}

static void on_bell(uv_async_t *bell) {
  (void)bell;
  alarm(0);
  mh_wake(&state.waker);
}

static int stop_listening(lua_State *L) {
  (void)L;
  state.listening = false;
  mh_waker_clear(&state.waker);
  uv_close((uv_handle_t *)&state.bell, NULL);
  return 0;
}

static void install(lua_State *L) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGALRM};
  state.terminal = -1;
  for (int fd = STDERR_FILENO; fd >= STDIN_FILENO && state.terminal < 0; fd--)
    if (tcgetattr(fd, &state.mode) == 0) state.terminal = fd;
  state.listening = true;
  struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_RESTART | SA_SIGINFO},
                   inherited;
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    if (sigaction(numbers[i], NULL, &inherited) != 0) luaL_error(L, "cannot handle signals");
    bool under_nohup = numbers[i] == SIGHUP && inherited.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(numbers[i], &ours, NULL);
  }
}

/* watch(notify): has `notify` called from the loop after a signal. */
static int watch(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", stop_listening}, {NULL, NULL}};
  static const mh_class type = {"moonherd.Signals", metamethods, NULL};
  luaL_checktype(L, 1, LUA_TFUNCTION);
  mh_waker_set(L, &state.waker, 1);
  if (state.listening) return 0;
  int rc = uv_async_init(mh_loop(L), &state.bell, on_bell);
  if (rc < 0) return luaL_error(L, "cannot handle signals: %s", uv_strerror(rc));
  uv_unref((uv_handle_t *)&state.bell);
  bool fresh;
  mh_singleton(L, &type, 1, &fresh);
  install(L);
  return 0;
}

static int received(lua_State *L) {
  return state.received ? (lua_pushinteger(L, state.received), 1) : 0;
}

static int forget(lua_State *L) {
  (void)L;
  state.received = 0;
  return 0;
}

static int erase_on_leaving(lua_State *L) {
  state.drawn = lua_toboolean(L, 1);
  return 0;
}

MH_EXPORT int luaopen_moonherd_core_signals(lua_State *L) {
  static const luaL_Reg functions[] = {{"watch", watch},
                                       {"received", received},
                                       {"forget", forget},
                                       {"erase_on_leaving", erase_on_leaving},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
