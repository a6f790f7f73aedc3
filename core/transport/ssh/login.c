/* The handshake and the login, as steps that Lua repeats until they give something. */
#include <limits.h>
#include <openssl/evp.h>
#include <string.h>

#include "transport/ssh/keys/key.h"
#include "transport/ssh/module.h"
#include "transport/ssh/session/session.h"

/* Where a step's callbacks find their arguments. */
enum { USER = 2, SECRET = 3, SIGNATURE = 5 };

/* libssh2 wants a descriptor to set flags on. This one cannot be open. */
enum { NO_SOCKET = INT_MAX };

enum {
  KEY_MESSAGE_MIN = 128, /* Less is a greeting, which costs nothing to read. */
  KEY_STEPS_MAX = 4,     /* Time on loan is not counted, so a host must not cause loans at will. */
};

/* Returns NULL if the session can take no step now. */
static mh_ssh *check_session(lua_State *L) {
  mh_ssh *ssh = luaL_checkudata(L, 1, MH_SSH_SESSION);
  if (ssh->loan.out || !ssh->lib) return NULL;
  ssh->caller = L;
  return ssh;
}

/* Gets the result of `step`: now, or after a worker has taken it. Returns false until then. */
static bool compute(mh_ssh *ssh, mh_ssh_step *step, bool heavy, int *result) {
  if (ssh->result == LIBSSH2_ERROR_EAGAIN) {
    if (heavy && mh_ssh_lend(ssh, step)) return false;
    step(ssh);
  }
  *result = ssh->result;
  ssh->result = LIBSSH2_ERROR_EAGAIN;
  return true;
}

/* Gives true or false once the host has answered. Gives nothing before, or if the session failed.
 */
static int conclude(lua_State *L, mh_ssh *ssh, int rc) {
  if (rc == LIBSSH2_ERROR_EAGAIN && *ssh->wire.ended) mh_ssh_fail(ssh, ssh->wire.ended);
  mh_wire_flush(&ssh->wire);
  if (*ssh->failure) mh_ssh_pump(ssh, NULL);
  if (*ssh->failure || rc == LIBSSH2_ERROR_EAGAIN) return 0;
  lua_pushboolean(L, rc == 0);
  return 1;
}

static int prefer(lua_State *L) {
  static const char *const names[] = {"kex", "host_key", "cipher", "mac", NULL};
  static const int methods[][2] = {{LIBSSH2_METHOD_KEX, -1},
                                   {LIBSSH2_METHOD_HOSTKEY, -1},
                                   {LIBSSH2_METHOD_CRYPT_CS, LIBSSH2_METHOD_CRYPT_SC},
                                   {LIBSSH2_METHOD_MAC_CS, LIBSSH2_METHOD_MAC_SC}};
  mh_ssh *ssh = check_session(L);
  const int *method = methods[luaL_checkoption(L, 2, NULL, names)];
  const char *list = luaL_checkstring(L, 3);
  lua_pushboolean(L,
                  ssh && !libssh2_session_method_pref(ssh->lib, method[0], list) &&
                      (method[1] < 0 || !libssh2_session_method_pref(ssh->lib, method[1], list)));
  return 1;
}

static void exchange_keys(mh_ssh *ssh) {
  ssh->result = libssh2_session_handshake(ssh->lib, NO_SOCKET);
  if (ssh->result == 0) ssh->phase = MH_SSH_AGREED;
  if (ssh->result != LIBSSH2_ERROR_KEX_FAILURE) mh_ssh_done(ssh, ssh->result);
}

static int handshake(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  if (!ssh) return 0;
  if (ssh->phase >= MH_SSH_AGREED) return conclude(L, ssh, 0); /* libssh2 would begin again. */
  bool heavy = ssh->phase == MH_SSH_PLAIN && ssh->wire.in.size >= KEY_MESSAGE_MIN &&
               ssh->key_steps++ < KEY_STEPS_MAX;
  int rc;
  if (!compute(ssh, exchange_keys, heavy, &rc)) return 0;
  /* The login need not wait for the answer to the request for its service. */
  if (rc == LIBSSH2_ERROR_EAGAIN && ssh->phase == MH_SSH_ENCRYPTED && !lua_toboolean(L, 2)) rc = 0;
  if (rc == 0) ssh->has_keys = true;
  return conclude(L, ssh, rc);
}

static int host_key(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  size_t size;
  const char *key = ssh ? libssh2_session_hostkey(ssh->lib, &size, NULL) : NULL;
  if (!key) return 0;
  lua_pushlstring(L, key, size);
  return 1;
}

static int binding(lua_State *L) {
  mh_ssh *ssh = luaL_checkudata(L, 1, MH_SSH_SESSION);
#ifdef LIBSSH2_SESSION_BINDING
  /* No worker writes it once keys are agreed, so it may be read during a loan. */
  size_t size;
  const char *bytes = ssh->lib && ssh->has_keys ? libssh2_session_binding(ssh->lib, &size) : NULL;
  if (bytes) {
    lua_pushlstring(L, bytes, size);
    return 1;
  }
  const char *why = ssh->lib ? "no keys have been exchanged" : ssh->failure;
#else
  (void)ssh;
  const char *why = "the system's libssh2 cannot bind an agent to a session";
#endif
  luaL_pushfail(L);
  lua_pushstring(L, why);
  return 2;
}

static int methods(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  size_t size;
  const char *user = luaL_checklstring(L, USER, &size);
  if (!ssh) return 0;
  const char *list = libssh2_userauth_list(ssh->lib, user, (unsigned)size);
  int rc = 0;
  if (!list && !libssh2_userauth_authenticated(ssh->lib)) {
    rc = libssh2_session_last_errno(ssh->lib);
    mh_ssh_done(ssh, rc);
  }
  if (!conclude(L, ssh, rc)) return 0;
  if (list) lua_pushstring(L, list);
  return 1;
}

static int password(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  size_t user_size, size;
  const char *user = luaL_checklstring(L, USER, &user_size);
  const char *secret = luaL_checklstring(L, SECRET, &size);
  if (!ssh) return 0;
  int rc = libssh2_userauth_password_ex(ssh->lib, user, (unsigned)user_size, secret, (unsigned)size,
                                        NULL);
  if (rc == LIBSSH2_ERROR_PASSWORD_EXPIRED) mh_ssh_fail(ssh, "the password has expired");
  return conclude(L, ssh, rc);
}

/* A copy of the string at `index` for libssh2 to free, or NULL. */
static void *copy_argument(void **abstract, int index, size_t *size) {
  const char *text = lua_tolstring(((mh_ssh *)*abstract)->caller, index, size);
  void *copy = text ? mh_ssh_allocate(*size, abstract) : NULL;
  return copy ? memcpy(copy, text, *size) : NULL;
}

/* Only the first hidden prompt gets the password. Any other asks for something else, and libssh2
 * cannot wait for a person's answer, so it gets none rather than a wrong one. */
static LIBSSH2_USERAUTH_KBDINT_RESPONSE_FUNC(on_prompts) {
  (void)name, (void)name_len, (void)instruction, (void)instruction_len;
  mh_ssh *ssh = *abstract;
  for (int i = 0; i < num_prompts; i++) {
    size_t size;
    if (prompts[i].echo || ssh->answers++ > 0) {
      ssh->disconnected = true;
      return mh_ssh_fail(ssh, "the host asked for more than a password");
    }
    responses[i].text = copy_argument(abstract, SECRET, &size);
    responses[i].length = responses[i].text ? (unsigned)size : 0;
  }
}

static int interactive(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  size_t size;
  const char *user = luaL_checklstring(L, USER, &size);
  luaL_checkstring(L, SECRET);
  if (!ssh) return 0;
  return conclude(
      L, ssh, libssh2_userauth_keyboard_interactive_ex(ssh->lib, user, (unsigned)size, on_prompts));
}

/* With no signature yet, it keeps the data in `ssh->signing.data` and has libssh2 wait. */
static LIBSSH2_USERAUTH_PUBLICKEY_SIGN_FUNC(on_sign) {
  (void)session;
  mh_ssh *ssh = *abstract;
  if (lua_isnoneornil(ssh->caller, SIGNATURE))
    return mh_buffer_append(&ssh->signing.data, data, data_len) ? LIBSSH2_ERROR_EAGAIN : -1;
  *sig = copy_argument(abstract, SIGNATURE, sig_len);
  return *sig ? 0 : -1;
}

static int public_key(lua_State *L) {
  mh_ssh *ssh = check_session(L);
  size_t size;
  const char *user = luaL_checkstring(L, USER);
  const unsigned char *key = (const unsigned char *)luaL_checklstring(L, SECRET, &size);
  if (!ssh) return 0;
#ifdef LIBSSH2_FLAG_SKIP_PROBE
  libssh2_session_flag(ssh->lib, LIBSSH2_FLAG_SKIP_PROBE, lua_toboolean(L, 4));
#endif
  mh_buffer_free(&ssh->signing.data);
  int rc = libssh2_userauth_publickey(ssh->lib, user, key, size, on_sign,
                                      libssh2_session_abstract(ssh->lib));
  /* After this error libssh2 would offer every later key under this one's algorithm. */
  if (rc == LIBSSH2_ERROR_METHOD_NONE) mh_ssh_fail(ssh, "the host takes no RSA keys");
  if (ssh->signing.data.size == 0) return conclude(L, ssh, rc);
  lua_pushlstring(L, mh_buffer_bytes(&ssh->signing.data), ssh->signing.data.size);
  return 1;
}

static void make_signature(mh_ssh *ssh) {
  bool ok = mh_ssh_key_sign(ssh->signing.key, ssh->signing.digest, &ssh->signing.data,
                            &ssh->signing.signature);
  ssh->result = ok ? 0 : LIBSSH2_ERROR_PUBLICKEY_UNVERIFIED;
}

static int sign(lua_State *L) {
  static const char *const digests[] = {"", "SHA1", "SHA256", "SHA384", "SHA512", NULL};
  mh_ssh *ssh = check_session(L);
  EVP_PKEY *key = mh_ssh_key_check(L, 2);
  int digest = luaL_checkoption(L, 3, "", digests);
  int rc;
  if (!ssh) return 0;
  EVP_PKEY_up_ref(key); /* Lua may finalize its own while a worker signs. */
  EVP_PKEY_free(ssh->signing.key);
  ssh->signing.key = key;
  ssh->signing.digest = digest ? digests[digest] : NULL;
  bool heavy = !EVP_PKEY_is_a(key, "ED25519"); /* That signs in about the time a loan costs. */
  if (!compute(ssh, make_signature, heavy, &rc)) return 0;
  mh_buffer *signature = &ssh->signing.signature;
  if (rc == 0)
    lua_pushlstring(L, mh_buffer_bytes(signature), signature->size);
  else
    lua_pushboolean(L, false);
  mh_buffer_free(signature);
  return 1;
}

const luaL_Reg mh_ssh_login_methods[] = {{"prefer", prefer},         {"handshake", handshake},
                                         {"host_key", host_key},     {"methods", methods},
                                         {"password", password},     {"interactive", interactive},
                                         {"public_key", public_key}, {"sign", sign},
                                         {"binding", binding},       {NULL, NULL}};
