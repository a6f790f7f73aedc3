# What tools/with-build puts on the specs' PATH.
add_executable(relay EXCLUDE_FROM_ALL relay.c)
target_link_libraries(relay PRIVATE warnings)

# The sanitized module needs ASan loaded first. The programs that Lua starts must not get it.
if(MOONHERD_SANITIZE)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE asan
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(forget [[require("luv").os_unsetenv("LD_PRELOAD")]])
  file(GENERATE OUTPUT lua5.4
       CONTENT "#!/bin/sh\nLD_PRELOAD='${asan}' exec '${LUA_PROGRAM}' -e '${forget}' \"$@\"\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE WORLD_READ WORLD_EXECUTE)
endif()
