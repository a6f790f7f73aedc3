/* moonherd.core.ssh, and the methods of a session that are not its login. */
#include "transport/ssh/module.h"

#include "support/class.h"
#include "transport/ssh/channel/channel.h"
#include "transport/ssh/channel/exit_status.h"
#include "transport/ssh/keys/key.h"

/* Servers need not take a larger packet, and a request cannot be split. */
enum { COMMAND_MAX = 32000 };

static mh_ssh *check_session(lua_State *L) { return luaL_checkudata(L, 1, MH_SSH_SESSION); }

static mh_ssh *check_unconnected(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  luaL_argcheck(L, ssh->lib && !ssh->wire.socket && !ssh->wire.tunnel, 1, "not a new session");
  return ssh;
}

static int session_dial(lua_State *L) {
  mh_ssh *ssh = check_unconnected(L);
  int rc = mh_wire_dial(&ssh->wire, mh_loop(L), luaL_checkstring(L, 2), luaL_checkstring(L, 3));
  if (rc < 0) mh_wire_end(&ssh->wire, uv_strerror(rc));
  return 0;
}

static int session_adopt(lua_State *L) {
  mh_ssh *ssh = check_unconnected(L);
  int rc = mh_wire_adopt(&ssh->wire, mh_loop(L), (int)luaL_checkinteger(L, 2));
  if (rc < 0) mh_wire_end(&ssh->wire, uv_strerror(rc));
  return 0;
}

static int session_tunnel(lua_State *L) {
  mh_ssh *ssh = check_unconnected(L);
  mh_ssh *jump = luaL_checkudata(L, 2, MH_SSH_SESSION);
  size_t size;
  const char *request = luaL_checklstring(L, 3, &size);
  luaL_argcheck(L, jump->phase == MH_SSH_READY, 2, "not logged in");
  lua_pushvalue(L, 2);
  lua_setiuservalue(L, 1, 1);
  mh_ssh_recall(jump);
  if (jump->lib && mh_ssh_tunnel(jump, ssh, request, size)) return 0;
  mh_wire_end(&ssh->wire, jump->lib ? "out of memory" : jump->failure);
  mh_ssh_pump(jump, NULL);
  return 0;
}

static int session_connected(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  if (ssh->wire.connected || !*ssh->wire.ended) {
    lua_pushboolean(L, ssh->wire.connected);
    return 1;
  }
  mh_ssh_fail(ssh, ssh->wire.ended);
  mh_ssh_pump(ssh, NULL);
  return 0;
}

static int session_failure(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  lua_pushstring(L, !ssh->loan.out && *ssh->failure ? ssh->failure : NULL);
  return 1;
}

static int session_lent(lua_State *L) {
  lua_pushboolean(L, check_session(L)->loan.out);
  return 1;
}

static int session_start(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  lua_Integer interval = luaL_checkinteger(L, 2);
  lua_Integer limit = luaL_checkinteger(L, 3);
  bool logged_in = !ssh->loan.out && (!ssh->lib || libssh2_userauth_authenticated(ssh->lib));
  luaL_argcheck(L, logged_in, 1, "not logged in");
  size_t size;
  const char *env = luaL_checklstring(L, 5, &size);
  if (ssh->lib && !mh_buffer_append(&ssh->env, env, size)) mh_ssh_fail(ssh, "out of memory");
  ssh->phase = MH_SSH_READY;
  if (ssh->lib && interval > 0) mh_ssh_start_keepalive(ssh, (uint64_t)interval * 1000, (int)limit);
  if (ssh->lib && lua_toboolean(L, 4)) mh_ssh_forward_agent(ssh);
  mh_ssh_pump(ssh, NULL);
  return 0;
}

/* Making the stream may run a finalizer that lends the session, so it is recalled afterwards. */
static mh_stream *push_stream(lua_State *L, mh_ssh *ssh) {
  mh_stream *stream = mh_stream_new(L);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  mh_ssh_recall(ssh);
  return stream;
}

static int session_exec(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  size_t size;
  const char *command = luaL_checklstring(L, 2, &size);
  bool tty = lua_toboolean(L, 3);
  luaL_argcheck(L, ssh->phase == MH_SSH_READY, 1, "not logged in");
  mh_stream *stream = push_stream(L, ssh);
  const char *why = NULL;
  if (!ssh->lib)
    why = ssh->failure;
  else if (size > COMMAND_MAX)
    why = "the command is longer than the 32000 bytes that SSH carries";
  else if (!mh_ssh_exec(ssh, stream, command, size, tty))
    why = "out of memory";
  if (!why) return 1;
  mh_stream_end(stream, (mh_ending){.exit_code = -1, .failure = why, .unstarted = true});
  mh_ssh_pump(ssh, NULL);
  return 1;
}

static int session_accept(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  mh_stream *stream = push_stream(L, ssh);
  mh_ssh_channel *channel = mh_ssh_unclaimed(ssh);
  if (channel)
    mh_ssh_channel_attach(channel, stream);
  else
    mh_ssh_pump(ssh, NULL);
  return channel ? 1 : 0;
}

static int session_alive(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  mh_ssh_catch_up(ssh);
  lua_pushboolean(L, ssh->lib != NULL);
  return 1;
}

static int session_watch(lua_State *L) {
  mh_waker_set(L, &check_session(L)->waker, 2);
  return 0;
}

static int session_close(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  mh_waker_clear(&ssh->waker);
  mh_ssh_recall(ssh);
  mh_ssh_fail(ssh, "the connection was closed");
  mh_ssh_pump(ssh, NULL);
  return 0;
}

static const luaL_Reg metamethods[] = {
    {"__gc", session_close}, {"__close", session_close}, {NULL, NULL}};
static const luaL_Reg methods[] = {{"dial", session_dial},
                                   {"adopt", session_adopt},
                                   {"tunnel", session_tunnel},
                                   {"connected", session_connected},
                                   {"failure", session_failure},
                                   {"start", session_start},
                                   {"exec", session_exec},
                                   {"accept", session_accept},
                                   {"alive", session_alive},
                                   {"watch", session_watch},
                                   {"close", session_close},
                                   {"lent", session_lent},
                                   {NULL, NULL}};
static const mh_class session_class = {MH_SSH_SESSION, metamethods, methods};

static int new_session(lua_State *L) {
  uv_loop_t *loop = mh_loop(L);
  struct mh_ssh_lender *lender = mh_ssh_lender_of(L);
  mh_ssh *ssh = mh_object_new(L, &session_class, sizeof *ssh, 1);
  ssh->loan.lender = lender;
  return mh_ssh_init(ssh, loop, &mh_ssh_channels) ? 1 : luaL_error(L, "out of memory");
}

MH_EXPORT int luaopen_moonherd_core_ssh(lua_State *L) {
  static const luaL_Reg functions[] = {{"session", new_session},
                                       {"resolve", mh_ssh_resolve},
                                       {"decrypt", mh_ssh_decrypt},
                                       {"key_from_pem", mh_ssh_key_from_pem},
                                       {"key_from_parts", mh_ssh_key_from_parts},
                                       {"sha1", mh_ssh_sha1},
                                       {"hash_host", mh_ssh_hash_host},
                                       {"find_hashed", mh_ssh_find_hashed},
                                       {NULL, NULL}};
  if (!mh_ssh_can_preset_status())
    return luaL_error(L,
                      "libssh2 %s cannot be used: a lost exit status would read as success. "
                      "Build moonherd without MOONHERD_SYSTEM_LIBSSH2",
                      libssh2_version(0));
  mh_class_push(L, &session_class);
  lua_getfield(L, -1, "__index");
  luaL_setfuncs(L, mh_ssh_login_methods, 0);
  luaL_newlib(L, functions);
#ifdef LIBSSH2_PARALLEL_OPENS
  lua_pushboolean(L, true);
  lua_setfield(L, -2, "patched");
#endif
  return 1;
}
