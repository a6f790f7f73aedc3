pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET expat)
pkg_check_modules(GSSAPI REQUIRED IMPORTED_TARGET krb5-gssapi)

moonherd_module(xml xml.c)
target_link_libraries(xml PRIVATE PkgConfig::EXPAT)

moonherd_module(gss gss.c)
target_link_libraries(gss PRIVATE PkgConfig::GSSAPI OpenSSL::Crypto)
