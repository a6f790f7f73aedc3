/* moonherd.core.signals: asks Lua to stop, and leaves by itself when Lua cannot answer.
 *
 * Only the command loads it. Its state is static because signal handlers are the process's. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <termios.h>
#include <unistd.h>

#include "support/class.h"
#include "support/waker.h"

/* How long a plan that never waits may keep SIGTERM or SIGHUP from being heard. */
enum { DEAF_SECONDS = 5 };

static struct {
  atomic_int received;
  atomic_bool listening, drawn;
  uv_async_t bell;
  mh_waker waker;
  int terminal; /* A standard stream that is one, or -1. */
  struct termios mode;
} state;

static void leave(int number) {
  static const char erase[] = "\r\033[J";
  pid_t foreground = tcgetpgrp(state.terminal);
  if (state.terminal >= 0 && (foreground < 0 || foreground == getpgrp()))
    tcsetattr(state.terminal, TCSAFLUSH, &state.mode);
  if (state.drawn && write(STDERR_FILENO, erase, sizeof erase - 1) < 0) errno = 0;
  _exit(128 + number);
}

/* Only Ctrl-C counts twice: timeout(1) and a closing terminal send their one signal two times. */
static void on_signal(int number) {
  int saved = errno, earlier = 0;
  if (number == SIGALRM) leave(state.received);
  if (!state.listening) leave(number);
  if (atomic_compare_exchange_strong(&state.received, &earlier, number) || number != SIGINT) {
    if (number != SIGINT) alarm(DEAF_SECONDS);
    uv_async_send(&state.bell);
  } else {
    leave(number);
  }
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
  struct sigaction ours = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, inherited;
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
