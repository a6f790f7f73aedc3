#include <errno.h>
#include <string.h>

#include "archive/module.h"

int mh_archive_refuse(lua_State *L, const char *path, const char *cause) {
  lua_pushfstring(L, "%s: %s", path, cause);
  return lua_error(L);
}

int mh_archive_fail(lua_State *L, const char *path, struct archive *archive) {
  int number = archive ? archive_errno(archive) : errno;
  const char *cause = archive ? archive_error_string(archive) : NULL;
  /* libarchive reports a malformed archive as EILSEQ or EINVAL, and says how in its text. */
  if (number > 0 && (!cause || (number != EILSEQ && number != EINVAL))) cause = strerror(number);
  return mh_archive_refuse(L, path, cause ? cause : "the archive is damaged");
}

MH_EXPORT int luaopen_moonherd_core_archive(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"pack", mh_archive_pack}, {"unpack", mh_archive_unpack}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
