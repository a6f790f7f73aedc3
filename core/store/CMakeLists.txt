pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.37)
moonherd_module(sqlite sqlite.c statement.c)
target_link_libraries(sqlite PRIVATE PkgConfig::SQLITE)

pkg_check_modules(PQ REQUIRED IMPORTED_TARGET libpq>=14)
moonherd_module(postgres postgres.c statement.c)
target_link_libraries(postgres PRIVATE PkgConfig::PQ)
