/* moonherd.core.terminal: the standard streams, and the terminal behind them. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "support/class.h"
#include "terminal/text.h"
#include "terminal/writer.h"

static int check_fd(lua_State *L) { return (int)luaL_checkinteger(L, 1); }

/* size(fd): columns and rows, or nothing if it is no terminal. */
static int size(lua_State *L) {
  struct winsize window;
  if (ioctl(check_fd(L), TIOCGWINSZ, &window) != 0) return 0;
  lua_pushinteger(L, window.ws_col ? window.ws_col : 80);
  lua_pushinteger(L, window.ws_row ? window.ws_row : 24);
  return 2;
}

static int in_background(lua_State *L) {
  pid_t foreground = tcgetpgrp(check_fd(L));
  return lua_pushboolean(L, foreground > 0 && foreground != getpgrp()), 1;
}

/* reopen(fd): the same terminal, non-blocking. That flag on `fd` itself would reach the shell. */
static int reopen(lua_State *L) {
  const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  char path[PATH_MAX];
  int fd = ttyname_r(check_fd(L), path, sizeof path) == 0 ? open(path, flags) : -1;
  if (fd < 0) fd = open("/dev/tty", flags); /* After su, the device is still the old user's. */
  return fd < 0 ? mh_push_errno(L, errno) : (lua_pushinteger(L, fd), 1);
}

/* set_echo(fd, on): returns whether it was on. */
static int set_echo(lua_State *L) {
  int fd = check_fd(L);
  struct termios mode;
  if (tcgetattr(fd, &mode) != 0) return mh_push_errno(L, errno);
  bool was_on = mode.c_lflag & ECHO;
  mode.c_lflag = lua_toboolean(L, 2) ? mode.c_lflag | ECHO : mode.c_lflag & ~(tcflag_t)ECHO;
  return tcsetattr(fd, TCSANOW, &mode) != 0 ? mh_push_errno(L, errno)
                                            : (lua_pushboolean(L, was_on), 1);
}

/* discard_input(fd): forgets what has been typed and not read. */
static int discard_input(lua_State *L) { return tcflush(check_fd(L), TCIFLUSH), 0; }

MH_EXPORT int luaopen_moonherd_core_terminal(lua_State *L) {
  static const luaL_Reg functions[] = {{"clean", mh_terminal_clean},

                                       {"writer", mh_writer_new},
                                       {"size", size},
                                       {"in_background", in_background},
                                       {"reopen", reopen},
                                       {"set_echo", set_echo},
                                       {"discard_input", discard_input},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
