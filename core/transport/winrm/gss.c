/* moonherd.core.gss: the client's side of an NTLM or Kerberos session, through GSSAPI. */
#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "support/class.h"

#define SESSION "moonherd.GssSession"
#define END_POINT "tls-server-end-point:"

enum {
  NTLM_SIGNATURE_SIZE = 16,
  PROTECTION = GSS_C_CONF_FLAG | GSS_C_INTEG_FLAG,
  FLAGS = PROTECTION | GSS_C_MUTUAL_FLAG | GSS_C_SEQUENCE_FLAG | GSS_C_REPLAY_FLAG,
};

/* 1.3.6.1.4.1.311.2.2.10 */
static const gss_OID_desc NTLM = {10, "\x2b\x06\x01\x04\x01\x82\x37\x02\x02\x0a"};

typedef struct {
  gss_OID mechanism;
  gss_name_t service;
  gss_cred_id_t credential;
  gss_ctx_id_t context;
  gss_buffer_desc result; /* The library's last, held here in case Lua raises. */
  unsigned char binding[sizeof END_POINT + EVP_MAX_MD_SIZE];
  size_t binding_size;
} session;

static session *check_session(lua_State *L) { return luaL_checkudata(L, 1, SESSION); }

static gss_buffer_desc check_buffer(lua_State *L, int index) {
  gss_buffer_desc buffer;
  buffer.value = (void *)luaL_checklstring(L, index, &buffer.length);
  return buffer;
}

static void push_result(lua_State *L, session *self) {
  OM_uint32 minor;
  lua_pushlstring(L, self->result.value, self->result.length);
  gss_release_buffer(&minor, &self->result);
}

static int fail(lua_State *L, session *self, OM_uint32 major, OM_uint32 minor) {
  OM_uint32 ignored, more = 0;
  gss_release_buffer(&ignored, &self->result);
  bool specific = minor && GSS_ROUTINE_ERROR(major) != GSS_S_BAD_MECH;
  gss_display_status(&ignored, specific ? minor : major,
                     specific ? GSS_C_MECH_CODE : GSS_C_GSS_CODE, GSS_C_NO_OID, &more,
                     &self->result);
  lua_pushnil(L);
  push_result(L, self);
  return 2;
}

static int refuse(lua_State *L, const char *why) {
  lua_pushnil(L);
  lua_pushstring(L, why);
  return 2;
}

/* RFC 5929: the certificate's hash by its own signature's algorithm, but never MD5 or SHA-1. */
static int session_bind(lua_State *L) {
  session *self = check_session(L);
  BIO *text = BIO_new_mem_buf(luaL_checkstring(L, 2), -1);
  X509 *certificate = text ? PEM_read_bio_X509(text, NULL, NULL, NULL) : NULL;
  int algorithm = NID_undef;
  if (certificate) X509_get_signature_info(certificate, &algorithm, NULL, NULL, NULL);
  const EVP_MD *digest = EVP_get_digestbynid(algorithm);
  if (!digest || algorithm == NID_md5 || algorithm == NID_sha1) digest = EVP_sha256();
  unsigned size = 0;
  unsigned prefix = sizeof END_POINT - 1;
  memcpy(self->binding, END_POINT, sizeof END_POINT);
  bool ok = certificate && X509_digest(certificate, digest, self->binding + prefix, &size);
  self->binding_size = ok ? prefix + size : 0;
  X509_free(certificate);
  BIO_free(text);
  ERR_clear_error();
  if (!ok) return refuse(L, "the server's certificate cannot be read");
  lua_pushboolean(L, true);
  return 1;
}

static int session_step(lua_State *L) {
  session *self = check_session(L);
  gss_buffer_desc token = check_buffer(L, 2);
  struct gss_channel_bindings_struct binding = {
      .application_data = {self->binding_size, self->binding}};
  OM_uint32 minor, flags = 0;
  OM_uint32 major = gss_init_sec_context(
      &minor, self->credential, &self->context, self->service, self->mechanism, FLAGS, 0,
      self->binding_size ? &binding : NULL, &token, NULL, &self->result, &flags, NULL);
  if (GSS_ERROR(major)) return fail(L, self, major, minor);
  push_result(L, self);
  if (major == GSS_S_COMPLETE && (flags & PROTECTION) != PROTECTION)
    return refuse(L, "the server does not agree to encryption");
  lua_pushboolean(L, major == GSS_S_COMPLETE);
  return 2;
}

/* The library works in place, so it gets a copy, which stays on the stack. */
static gss_buffer_desc copy_buffer(lua_State *L, int index) {
  gss_buffer_desc buffer = check_buffer(L, index);
  buffer.value = memcpy(lua_newuserdatauv(L, buffer.length, 0), buffer.value, buffer.length);
  return buffer;
}

/* With no buffer for a trailer, Kerberos moves that into the header, as Windows wants it. */
static int seal_kerberos(lua_State *L, session *self) {
  gss_iov_buffer_desc parts[] = {{GSS_IOV_BUFFER_TYPE_HEADER, {0}},
                                 {GSS_IOV_BUFFER_TYPE_DATA, copy_buffer(L, 2)},
                                 {GSS_IOV_BUFFER_TYPE_PADDING, {0}}};
  OM_uint32 minor;
  OM_uint32 major = gss_wrap_iov_length(&minor, self->context, 1, 0, NULL, parts, 3);
  if (GSS_ERROR(major)) return fail(L, self, major, minor);
  parts[0].buffer.value = lua_newuserdatauv(L, parts[0].buffer.length, 0);
  parts[2].buffer.value = lua_newuserdatauv(L, parts[2].buffer.length, 0);
  major = gss_wrap_iov(&minor, self->context, 1, 0, NULL, parts, 3);
  if (GSS_ERROR(major)) return fail(L, self, major, minor);
  for (int i = 0; i < 3; i++) lua_pushlstring(L, parts[i].buffer.value, parts[i].buffer.length);
  lua_concat(L, 3);
  lua_pushinteger(L, (lua_Integer)parts[0].buffer.length);
  return 2;
}

static int session_seal(lua_State *L) {
  session *self = check_session(L);
  if (self->mechanism != &NTLM) return seal_kerberos(L, self);
  gss_buffer_desc plain = check_buffer(L, 2);
  OM_uint32 minor;
  OM_uint32 major = gss_wrap(&minor, self->context, 1, 0, &plain, NULL, &self->result);
  if (GSS_ERROR(major)) return fail(L, self, major, minor);
  push_result(L, self);
  lua_pushinteger(L, NTLM_SIGNATURE_SIZE);
  return 2;
}

static int session_unseal(lua_State *L) {
  session *self = check_session(L);
  size_t header = (size_t)luaL_checkinteger(L, 3);
  gss_buffer_desc sealed = copy_buffer(L, 2);
  if (header < NTLM_SIGNATURE_SIZE || header >= sealed.length) return refuse(L, "it is cut short");
  OM_uint32 minor, major;
  if (self->mechanism == &NTLM) {
    major = gss_unwrap(&minor, self->context, &sealed, &self->result, NULL, NULL);
    /* After a bad signature gss-ntlmssp leaves a length, but no bytes. */
    if (major == GSS_S_COMPLETE) push_result(L, self);
  } else {
    gss_iov_buffer_desc parts[] = {
        {GSS_IOV_BUFFER_TYPE_HEADER, {header, sealed.value}},
        {GSS_IOV_BUFFER_TYPE_DATA, {sealed.length - header, (char *)sealed.value + header}}};
    major = gss_unwrap_iov(&minor, self->context, NULL, NULL, parts, 2);
    lua_pushlstring(L, parts[1].buffer.value, parts[1].buffer.length);
  }
  /* A replay is only a remark in the status, so nothing but complete success will do. */
  return major == GSS_S_COMPLETE ? 1 : fail(L, self, major, minor);
}

static int session_close(lua_State *L) {
  session *self = check_session(L);
  OM_uint32 minor;
  if (self->context) gss_delete_sec_context(&minor, &self->context, GSS_C_NO_BUFFER);
  if (self->credential) gss_release_cred(&minor, &self->credential);
  if (self->service) gss_release_name(&minor, &self->service);
  gss_release_buffer(&minor, &self->result);
  return 0;
}

static session *session_new(lua_State *L, gss_OID mechanism) {
  static const luaL_Reg metamethods[] = {
      {"__gc", session_close}, {"__close", session_close}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"bind", session_bind},   {"step", session_step},
                                     {"seal", session_seal},   {"unseal", session_unseal},
                                     {"close", session_close}, {NULL, NULL}};
  static const mh_class type = {SESSION, metamethods, methods};
  session *self = mh_object_new(L, &type, sizeof *self, 0);
  self->mechanism = mechanism;
  return self;
}

static int kerberos(lua_State *L) {
  gss_buffer_desc principal = check_buffer(L, 1);
  session *self = session_new(L, gss_mech_krb5);
  OM_uint32 minor;
  OM_uint32 major = gss_import_name(&minor, &principal, GSS_KRB5_NT_PRINCIPAL_NAME, &self->service);
  return GSS_ERROR(major) ? fail(L, self, major, minor) : 1;
}

static int ntlm(lua_State *L) {
  gss_buffer_desc service = check_buffer(L, 1);
  gss_buffer_desc user = check_buffer(L, 2);
  gss_buffer_desc password = check_buffer(L, 3);
  session *self = session_new(L, (gss_OID)&NTLM);
  gss_name_t name = GSS_C_NO_NAME;
  OM_uint32 minor, ignored;
  OM_uint32 major = gss_import_name(&minor, &service, GSS_C_NT_HOSTBASED_SERVICE, &self->service);
  if (!GSS_ERROR(major)) major = gss_import_name(&minor, &user, GSS_C_NT_USER_NAME, &name);
  if (!GSS_ERROR(major))
    major = gss_acquire_cred_with_password(&minor, name, &password, GSS_C_INDEFINITE,
                                           &(gss_OID_set_desc){1, self->mechanism}, GSS_C_INITIATE,
                                           &self->credential, NULL, NULL);
  gss_release_name(&ignored, &name);
  return GSS_ERROR(major) ? fail(L, self, major, minor) : 1;
}

MH_EXPORT int luaopen_moonherd_core_gss(lua_State *L) {
  static const luaL_Reg functions[] = {{"kerberos", kerberos}, {"ntlm", ntlm}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
