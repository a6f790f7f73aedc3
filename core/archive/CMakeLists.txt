pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
moonherd_module(archive archive.c pack.c unpack.c)
target_link_libraries(archive PRIVATE PkgConfig::ARCHIVE)
