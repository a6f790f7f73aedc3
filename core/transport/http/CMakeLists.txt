pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.85)

moonherd_module(http client.c request.c)
target_link_libraries(http PRIVATE PkgConfig::CURL)
