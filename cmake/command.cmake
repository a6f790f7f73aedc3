# The moonherd command, with the Lua modules compiled in, and the same modules as files.
file(GLOB_RECURSE lua_sources CONFIGURE_DEPENDS lua/*.lua stdlib/*.lua)
list(FILTER lua_sources EXCLUDE REGEX "/stdlib/modules/")
add_custom_command(
  OUTPUT bundle.c
  COMMAND ${LUA_PROGRAM} ${PROJECT_SOURCE_DIR}/cmake/bundle.lua bundle.c ${PROJECT_SOURCE_DIR}
          ${lua_sources}
  DEPENDS cmake/bundle.lua ${lua_sources}
  COMMENT "Compiling the Lua modules"
  VERBATIM)

add_executable(moonherd core/main.c core/heap.c bundle.c)
target_link_libraries(moonherd PRIVATE conventions PkgConfig::LUA PkgConfig::UV)
set_target_properties(moonherd PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)
add_dependencies(moonherd core)

set(module_tree ${PROJECT_BINARY_DIR}/${MOONHERD_LUA_DIR}/moonherd)
file(REMOVE_RECURSE ${module_tree})
file(MAKE_DIRECTORY ${module_tree})
file(GLOB module_entries CONFIGURE_DEPENDS lua/moonherd/*)
foreach(entry IN LISTS module_entries ITEMS ${PROJECT_SOURCE_DIR}/stdlib
                                            ${PROJECT_SOURCE_DIR}/types)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${module_tree}/${name} SYMBOLIC)
endforeach()
