pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
moonherd_module(editor editor.c)
target_link_libraries(editor PRIVATE PkgConfig::EDIT)
