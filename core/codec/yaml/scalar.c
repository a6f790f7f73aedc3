/* Unquoted scalars, read by YAML 1.1's rules as Bolt and Ansible read them. Dates, base-60 numbers
 * such as 22:22 and integers beyond 64 bits stay text. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "codec/yaml/yaml.h"

#define DIGITS "0123456789"

enum { LONGEST_NUMBER = 80 };

static bool is_any(const char *text, const char *const words[]) {
  for (; *words; words++)
    if (!strcasecmp(text, *words)) return true;
  return false;
}

static bool push_word(lua_State *L, const char *text) {
  if (is_any(text, (const char *const[]){"", "~", "null", NULL}))
    lua_pushlightuserdata(L, NULL);
  else if (is_any(text, (const char *const[]){"true", "yes", "on", NULL}))
    lua_pushboolean(L, true);
  else if (is_any(text, (const char *const[]){"false", "no", "off", NULL}))
    lua_pushboolean(L, false);
  else if (is_any(text, (const char *const[]){".inf", "+.inf", "-.inf", NULL}))
    lua_pushnumber(L, *text == '-' ? -HUGE_VAL : HUGE_VAL);
  else if (!strcasecmp(text, ".nan"))
    lua_pushnumber(L, NAN);
  else
    return false;
  return true;
}

/* It needs a point, and an exponent needs a sign, so a commit such as 12e345 is no number. */
static bool is_float(const char *text) {
  size_t whole = strspn(text, DIGITS);
  if (text[whole] != '.') return false;
  size_t fraction = strspn(text + whole + 1, DIGITS);
  const char *rest = text + whole + 1 + fraction;
  if (whole + fraction == 0) return false;
  if ((rest[0] != 'e' && rest[0] != 'E') || (rest[1] != '+' && rest[1] != '-')) return !*rest;
  return rest[2] && !rest[2 + strspn(rest + 2, DIGITS)];
}

static bool push_number(lua_State *L, const char *text) {
  char bare[LONGEST_NUMBER + 1] = "", *stop;
  size_t sign = *text == '-' || *text == '+', size = 0;
  if (!strspn(text + sign, DIGITS ".")) return false;
  for (; *text; text++)
    if (*text != '_' || !text[1]) bare[size++] = *text;
  if (is_float(bare + sign)) return lua_stringtonumber(L, bare) != 0;
  bool binary = !strncmp(bare + sign, "0b", 2) && strspn(bare + sign + 2, "01");
  if (binary) bare[sign + 1] = '0';
  errno = 0;
  long long integer = strtoll(bare, &stop, binary ? 2 : 0);
  if (errno || *stop) return false;
  lua_pushinteger(L, integer);
  return true;
}

void mh_yaml_push_plain(lua_State *L, const char *text, size_t size) {
  if (size < sizeof "false" && push_word(L, text)) return;
  if (size <= LONGEST_NUMBER && push_number(L, text)) return;
  lua_pushlstring(L, text, size);
}
